import java.io.*;
import java.util.*;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/**
 * Takes one request a line, with tabs between its words, and answers each with a line that starts
 * with "judge:".
 *
 * <pre>
 * run MODEL FEEDS RESULTS OUTPUT...
 * arrays MODEL
 * </pre>
 *
 * A file of arrays has, for each: its name, its DataType's name, its rank, its dims, and its
 * elements as doubles. All is as DataOutputStream writes it.
 */
public class Judge {
  public static void main(String[] arguments) throws IOException {
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
    for (String line; (line = requests.readLine()) != null; ) {
      String[] words = line.split("\t");
      String answer = "ok";
      try {
        if (words[0].equals("run")) run(words);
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
    Map<String, INDArray> results = model.output(read(words[2]), outputs);
    try (DataOutputStream file =
        new DataOutputStream(new BufferedOutputStream(new FileOutputStream(words[3])))) {
      for (String name : outputs) {
        INDArray array = results.get(name);
        file.writeUTF(name);
        file.writeUTF(array.dataType().name());
        file.writeInt(array.rank());
        for (long dim : array.shape()) file.writeLong(dim);
        if (array.isEmpty()) continue;
        for (double item : array.dup('c').castTo(DataType.DOUBLE).dup('c').data().asDouble()) {
          file.writeDouble(item);
        }
      }
    }
  }

  static Map<String, INDArray> read(String path) throws IOException {
    Map<String, INDArray> arrays = new HashMap<>();
    try (DataInputStream file =
        new DataInputStream(new BufferedInputStream(new FileInputStream(path)))) {
      while (file.available() > 0) {
        String name = file.readUTF();
        DataType type = DataType.valueOf(file.readUTF());
        long[] shape = new long[file.readInt()];
        int size = 1;
        for (int axis = 0; axis < shape.length; axis++) size *= shape[axis] = file.readLong();
        double[] items = new double[size];
        for (int index = 0; index < size; index++) items[index] = file.readDouble();
        arrays.put(
            name,
            size == 0
                ? Nd4j.create(type, shape)
                : Nd4j.createFromArray(items).reshape(shape).castTo(type));
      }
    }
    return arrays;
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
