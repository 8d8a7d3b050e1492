import java.io.*;
import java.util.*;
import java.util.function.*;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.ndarray.INDArray;

/**
 * Builds a graph with SameDiff's own whileLoop and ifCond, from an expression in prefix notation.
 * Its result is named "y".
 *
 * <pre>
 * NAME                       an input, or a loop variable
 * NUMBER                     a float constant
 * add|sub|mul|less A B       B may be #NUMBER, for the op that takes a scalar
 * neg|sum A
 * if CONDITION A B
 * while COUNT (NAME START)... CONDITION NEXT...    gives its last variable
 * </pre>
 */
class Program {
  private final SameDiff model = SameDiff.create();
  private final Map<String, SDVariable> named = new HashMap<>();
  private final Deque<String> words;

  private Program(String text) {
    words = new ArrayDeque<>(Arrays.asList(text.split(" ")));
  }

  static void build(String text, Map<String, INDArray> inputs, String path) throws IOException {
    Program program = new Program(text);
    inputs.forEach(
        (name, array) ->
            program.named.put(
                name, program.model.placeHolder(name, array.dataType(), array.shape())));
    program.model.identity("y", program.next());
    program.model.asFlatFile(new File(path));
  }

  private SDVariable next() {
    String word = words.remove();
    switch (word) {
      case "add":
        return pair(SDVariable::add, SDVariable::add);
      case "sub":
        return pair(SDVariable::sub, SDVariable::sub);
      case "mul":
        return pair(SDVariable::mul, SDVariable::mul);
      case "less":
        return pair(SDVariable::lt, SDVariable::lt);
      case "neg":
        return next().neg();
      case "sum":
        return next().sum();
      case "if":
        return model.ifCond(unused -> next(), unused -> next(), unused -> next());
      case "while":
        return loop(Integer.parseInt(words.remove()));
      default:
        return named.containsKey(word) ? named.get(word) : model.constant(Float.parseFloat(word));
    }
  }

  private SDVariable pair(
      BinaryOperator<SDVariable> ofArrays, BiFunction<SDVariable, Double, SDVariable> ofScalar) {
    SDVariable first = next();
    return words.element().startsWith("#")
        ? ofScalar.apply(first, Double.parseDouble(words.remove().substring(1)))
        : ofArrays.apply(first, next());
  }

  private SDVariable loop(int count) {
    String[] names = new String[count];
    SDVariable[] starts = new SDVariable[count];
    for (int index = 0; index < count; index++) {
      names[index] = words.remove();
      starts[index] = next();
    }
    SDVariable[] results =
        model.whileLoop(
            starts,
            (unused, variables) -> following(names, variables, 1)[0],
            (unused, variables) -> following(names, variables, count));
    return results[count - 1];
  }

  /** The next `count` expressions, in which the names stand for the variables. */
  private SDVariable[] following(String[] names, SDVariable[] variables, int count) {
    for (int index = 0; index < names.length; index++) named.put(names[index], variables[index]);
    SDVariable[] results = new SDVariable[count];
    for (int index = 0; index < count; index++) results[index] = next();
    return results;
  }
}
