import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.hdfs.HdfsConfiguration;

/** Is `hdfs dfs -cat URL`, timed from when its classes are loaded and the namenode is connected. */
public class Cat {
  public static void main(String[] args) throws Exception {
    FsShell shell = new FsShell(new HdfsConfiguration());
    int status = shell.run(new String[] {"-head", args[0]});
    long start = System.nanoTime();
    status |= shell.run(new String[] {"-cat", args[0]});
    System.err.println("elapsed " + (System.nanoTime() - start) + "ns");
    System.exit(status);
  }
}
