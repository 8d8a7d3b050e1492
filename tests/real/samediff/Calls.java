import java.io.*;
import java.lang.reflect.*;
import java.util.*;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.shade.jackson.databind.JsonNode;
import org.nd4j.shade.jackson.databind.ObjectMapper;

/**
 * Builds a graph by calling SameDiff's own API, as a program in JSON says.
 *
 * <p>A program is {"calls": [CALL...], "gives": ARGUMENT}.
 *
 * <p>A call is {"id": NUMBER, "on": TARGET, "method": NAME, "with": [ARGUMENT...]}. Its target is "sd", a namespace
 * such as "nn", the full name of a class, or the result of an earlier call. An argument is a plain
 * value, a list, the name of an enum's member, {"call": NUMBER}, {"call": NUMBER, "at": INDEX},
 * {"array": NAME}, {"fields": {...}} for a class with a builder, or a program for a function.
 */
class Calls {
  private final SameDiff model = SameDiff.create();
  private final Map<Integer, Object> results = new HashMap<>();
  private final Map<String, INDArray> arrays;

  private Calls(Map<String, INDArray> arrays) {
    this.arrays = arrays;
  }

  /** What the program gives is named y0, y1... Returns the graph, after saving it. */
  static SameDiff build(String json, Map<String, INDArray> arrays, String path) throws Exception {
    Calls calls = new Calls(arrays);
    JsonNode program = new ObjectMapper().readTree(json);
    calls.run(program);
    Object last = calls.valueOf(program.get("gives"));
    SDVariable[] ends = last instanceof SDVariable[] ? (SDVariable[]) last : new SDVariable[] {(SDVariable) last};
    for (int place = 0; place < ends.length; place++) calls.model.identity("y" + place, ends[place]);
    calls.model.asFlatFile(new File(path));
    return calls.model;
  }

  private void run(JsonNode program) throws Exception {
    for (JsonNode call : program.get("calls")) {
      Object result = invoke(call.get("on"), call.get("method").asText(), call.get("with"));
      results.put(call.get("id").asInt(), result);
    }
  }

  /** A function that runs a program. Its last argument stands as the call `takes`. */
  private Object function(JsonNode program, Class<?> type) {
    InvocationHandler handler =
        (unused, method, given) -> {
          results.put(program.get("takes").asInt(), given[given.length - 1]);
          run(program);
          return converted(program.get("gives"), method.getReturnType());
        };
    return Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, handler);
  }

  private Object invoke(JsonNode on, String name, JsonNode arguments) throws Exception {
    if (on.isObject()) return call(valueOf(on), null, name, arguments);
    if (on.asText().contains(".")) return call(null, Class.forName(on.asText()), name, arguments);
    Object target = on.asText().equals("sd") ? model : SameDiff.class.getField(on.asText()).get(model);
    return call(target, null, name, arguments);
  }

  private Object call(Object target, Class<?> owner, String name, Iterable<JsonNode> given)
      throws Exception {
    List<JsonNode> arguments = new ArrayList<>();
    given.forEach(arguments::add);
    Method[] methods = (owner == null ? target.getClass() : owner).getMethods();
    Arrays.sort(methods, Comparator.comparing(Method::toString));
    for (Method method : methods) {
      if (!method.getName().equals(name) || method.getParameterCount() != arguments.size()) continue;
      Object[] values = new Object[arguments.size()];
      try {
        for (int n = 0; n < values.length; n++) {
          values[n] = converted(arguments.get(n), method.getParameterTypes()[n]);
        }
      } catch (ClassCastException misfit) {
        continue;
      }
      return method.invoke(target, values);
    }
    throw new NoSuchMethodException(name + arguments);
  }

  private Object valueOf(JsonNode node) {
    if (node.has("array")) return arrays.get(node.get("array").asText());
    Object result = results.get(node.get("call").asInt());
    return node.has("at") ? Array.get(result, node.get("at").asInt()) : result;
  }

  /** Throws ClassCastException if the argument is not of this type. */
  private Object converted(JsonNode node, Class<?> type) throws Exception {
    if (node.isNull() && !type.isPrimitive() && type != String.class) return null;
    if (node.isArray() && type.isArray()) {
      Object items = Array.newInstance(type.getComponentType(), node.size());
      for (int n = 0; n < node.size(); n++) {
        Array.set(items, n, converted(node.get(n), type.getComponentType()));
      }
      return items;
    }
    if (node.has("takes") && type.isInterface()) return function(node, type);
    if (node.has("takes")) throw new ClassCastException();
    if (node.has("fields") && !type.isPrimitive() && type != SDVariable.class) return built(node.get("fields"), type);
    if (node.isObject() && !node.has("fields")) return type.cast(valueOf(node));
    if (node.isBoolean() && type == boolean.class) return node.asBoolean();
    if (node.isIntegralNumber() && (type == int.class || type == Integer.class)) return node.asInt();
    if (node.isIntegralNumber() && type == long.class) return node.asLong();
    if (node.isDouble() && (type == double.class || type == Number.class)) return node.asDouble();
    if (node.isTextual() && type == String.class) return node.asText();
    for (Object member : node.isTextual() && type.isEnum() ? type.getEnumConstants() : new Object[0]) {
      if (((Enum<?>) member).name().equals(node.asText())) return member;
    }
    throw new ClassCastException();
  }

  private Object built(JsonNode fields, Class<?> type) throws Exception {
    Object builder = type.getMethod("builder").invoke(null);
    for (Iterator<String> names = fields.fieldNames(); names.hasNext(); ) {
      String name = names.next();
      call(builder, null, name, List.of(fields.get(name)));
    }
    return call(builder, null, "build", List.of());
  }
}
