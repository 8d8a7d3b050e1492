import java.io.*;
import java.util.*;
import org.bytedeco.javacpp.BytePointer;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.DynamicCustomOp;
import org.nd4j.linalg.factory.Nd4j;

/**
 * Takes one request a line, with tabs between its words, and answers each with a line that starts
 * with "judge:".
 *
 * <pre>
 * run MODEL FEEDS RESULTS OUTPUT...
 * op NAME FEEDS RESULTS INTEGERS FLOATS BOOLS
 * build MODEL FEEDS PROGRAM
 * calls MODEL FEEDS RESULTS CALLS
 * arrays MODEL
 * </pre>
 *
 * A file of arrays has, for each: its name, its DataType's name, its rank and its dims, as
 * DataOutputStream writes them, and then its elements as they lie in memory.
 */
public class Judge {
  public static void main(String[] arguments) throws IOException {
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
    for (String line; (line = requests.readLine()) != null; ) {
      String[] words = line.split("\t", -1);
      String answer = "ok";
      try {
        if (words[0].equals("run")) run(words);
        else if (words[0].equals("op")) runOp(words);
        else if (words[0].equals("build")) Program.build(words[3], read(words[2]), words[1]);
        else if (words[0].equals("calls")) runCalls(words);
        else writeArrays(new File(words[1]));
      } catch (Throwable failure) {
        answer = "";
        for (Throwable cause = failure; cause != null; cause = cause.getCause()) answer += cause + " ";
      }
      System.out.println("\njudge:" + answer.replaceAll("\\s+", " "));
    }
  }

  static void run(String[] words) throws IOException {
    SameDiff model = SameDiff.fromFlatFile(new File(words[1]));
    String[] outputs = Arrays.copyOfRange(words, 4, words.length);
    write(words[3], outputs, model.output(read(words[2]), outputs));
  }

  /** Builds and saves a graph, and runs it as it was built, without loading it again. */
  static void runCalls(String[] words) throws Exception {
    Map<String, INDArray> arrays = read(words[2]);
    SameDiff model = Calls.build(words[4], arrays, words[1]);
    arrays.keySet().retainAll(model.inputs());
    String[] outputs = model.variableMap().keySet().stream().filter(n -> n.matches("y\\d+")).toArray(String[]::new);
    write(words[3], outputs, model.output(arrays, outputs));
  }

  /** For ops that this version runs, but cannot load from a file. Lists are parted by spaces. */
  static void runOp(String[] words) throws IOException {
    DynamicCustomOp op = DynamicCustomOp.builder(words[1]).build();
    read(words[2]).values().forEach(op::addInputArgument);
    for (String word : list(words[4])) op.addIArgument(Long.parseLong(word));
    for (String word : list(words[5])) op.addTArgument(Double.parseDouble(word));
    for (String word : list(words[6])) op.addBArgument(word.equals("True"));
    Map<String, INDArray> results = new LinkedHashMap<>();
    for (INDArray array : Nd4j.exec(op)) results.put("out" + results.size(), array);
    write(words[3], results.keySet().toArray(new String[0]), results);
  }

  static String[] list(String text) {
    return text.isEmpty() ? new String[0] : text.split(" ");
  }

  static void write(String path, String[] outputs, Map<String, INDArray> results)
      throws IOException {
    try (DataOutputStream file =
        new DataOutputStream(new BufferedOutputStream(new FileOutputStream(path)))) {
      for (String name : outputs) {
        INDArray array = results.get(name);
        if (array == null) throw new IOException("no " + name + " among " + results);
        file.writeUTF(name);
        file.writeUTF(array.dataType().name());
        long[] shape = array.isEmpty() && array.rank() == 0 ? new long[] {0} : array.shape();
        file.writeInt(shape.length);
        for (long dim : shape) file.writeLong(dim);
        if (array.isEmpty()) continue;
        INDArray dense = array.dup('c');
        byte[] bytes = bytesFor(dense);
        new BytePointer(dense.data().addressPointer()).get(bytes);
        file.write(bytes);
        dense.close();
      }
    }
  }

  static Map<String, INDArray> read(String path) throws IOException {
    Map<String, INDArray> arrays = new LinkedHashMap<>();
    try (DataInputStream file =
        new DataInputStream(new BufferedInputStream(new FileInputStream(path)))) {
      while (file.available() > 0) {
        String name = file.readUTF();
        DataType type = DataType.valueOf(file.readUTF());
        long[] shape = new long[file.readInt()];
        for (int axis = 0; axis < shape.length; axis++) shape[axis] = file.readLong();
        INDArray array = Nd4j.create(type, shape);
        arrays.put(name, array);
        if (array.isEmpty()) continue;
        byte[] bytes = bytesFor(array);
        file.readFully(bytes);
        new BytePointer(array.data().addressPointer()).put(bytes);
      }
    }
    return arrays;
  }

  static byte[] bytesFor(INDArray array) {
    return new byte[(int) array.length() * array.dataType().width()];
  }

  /** Kinds of array that published files lack. Each numeric one is [[0, 1, 2], [3, 4, 5]]. */
  static void writeArrays(File file) throws IOException {
    SameDiff model = SameDiff.create();
    INDArray grid = Nd4j.createFromArray(new float[][] {{0, 1, 2}, {3, 4, 5}});
    model.constant("columns", grid.dup('f'));
    for (String type : "HALF BFLOAT16 BYTE UBYTE SHORT UINT16 UINT32 UINT64".split(" ")) {
      model.constant(type, grid.castTo(DataType.valueOf(type)));
    }
    model.constant("words", Nd4j.create("one", "", "three"));
    model.asFlatFile(file);
  }
}
