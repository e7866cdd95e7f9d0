import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.InetSocketAddress;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DFSClient;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.EditLogFileOutputStream;
import org.apache.hadoop.security.UserGroupInformation;

/** Runs a mini cluster, and takes orders over HTTP. Arguments: port, namenodes, datanodes' host names. */
public class Cluster {
  private final MiniDFSCluster cluster;
  private final Map<String, MiniDFSCluster.DataNodeProperties> stopped = new HashMap<>();
  private int active;

  Cluster(int namenodes, String[] hosts) throws IOException {
    // Each block would wait twice for the disk, which the other tests keep busy.
    EditLogFileOutputStream.setShouldSkipFsyncForTesting(true);
    Configuration conf = new HdfsConfiguration();
    UserGroupInformation.setConfiguration(conf);
    MiniDFSCluster.Builder builder = new MiniDFSCluster.Builder(conf, new File("data").getAbsoluteFile());
    builder.numDataNodes(hosts.length).hosts(hosts).storagesPerDatanode(1);
    if (namenodes > 1) {
      builder.nnTopology(MiniDFSNNTopology.simpleHATopology());
    }
    cluster = builder.build();
    if (namenodes > 1) {
      cluster.transitionToActive(0);
    }
    cluster.waitActive();
  }

  public static void main(String[] args) throws IOException {
    Cluster self = new Cluster(Integer.parseInt(args[1]), Arrays.copyOfRange(args, 2, args.length));
    HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])), 0);
    server.createContext("/", self::serve);
    server.start();
  }

  private void serve(HttpExchange exchange) throws IOException {
    String[] words = exchange.getRequestURI().getRawQuery().split("&");
    Arrays.setAll(words, i -> URLDecoder.decode(words[i], StandardCharsets.UTF_8));
    int status = 200;
    byte[] reply;
    try {
      reply = obey(words, exchange.getRequestBody());
    } catch (Exception e) {
      status = 500;
      reply = e.toString().getBytes(StandardCharsets.UTF_8);
    }
    exchange.sendResponseHeaders(status, reply.length == 0 ? -1 : reply.length);
    exchange.getResponseBody().write(reply);
    exchange.close();
  }

  private byte[] obey(String[] words, InputStream body) throws Exception {
    DistributedFileSystem fs = cluster.getFileSystem(active);
    DFSClient client = fs.getClient();
    StringBuilder text = new StringBuilder();
    switch (words[0]) {
      case "namenodes" -> {
        for (int i = 0; i < cluster.getNumNameNodes(); i++) {
          text.append("127.0.0.1:" + cluster.getNameNodePort(i) + "\n");
        }
      }
      case "datanodes" -> {
        for (DataNode node : cluster.getDataNodes()) {
          text.append(node.getDatanodeId().getXferAddr(true) + "\n");
        }
      }
      case "put" -> {
        try (OutputStream out = client.create(words[1], true, Short.parseShort(words[2]), Long.parseLong(words[3]))) {
          body.transferTo(out);
        }
      }
      case "rewrite" -> {
        client.truncate(words[1], 0);
        try (OutputStream out = fs.append(new Path(words[1]))) {
          body.transferTo(out);
        }
      }
      case "get" -> {
        try (InputStream in = client.open(words[1])) {
          return in.readAllBytes();
        }
      }
      case "list" -> {
        for (var entry : fs.listStatus(new Path(words[1]))) {
          text.append(entry.getPath().getName() + "\n");
        }
      }
      case "remove" -> client.delete(words[1], true);
      case "mkdir" -> client.mkdirs(words[1], null, true);
      case "chmod" -> client.setPermission(words[1], new FsPermission(Short.parseShort(words[2], 8)));
      case "mode" -> text.append(client.getFileInfo(words[1]).getPermission().toShort());
      case "snapshot" -> {
        client.allowSnapshot(words[1]);
        client.createSnapshot(words[1], words[2]);
      }
      case "erasure-code" -> {
        client.enableErasureCodingPolicy("XOR-2-1-1024k");
        client.setErasureCodingPolicy(words[1], "XOR-2-1-1024k");
      }
      case "failover" -> {
        cluster.transitionToStandby(active);
        active = 1 - active;
        cluster.transitionToActive(active);
        cluster.triggerBlockReports();
      }
      case "stop-datanode" -> {
        for (int i = 0; i < cluster.getDataNodes().size(); i++) {
          if (cluster.getDataNodes().get(i).getDatanodeId().getXferAddr(true).equals(words[1])) {
            stopped.put(words[1], cluster.stopDataNode(i));
          }
        }
      }
      case "start-datanode" -> {
        cluster.restartDataNode(stopped.remove(words[1]), true);
        cluster.waitActive();
      }
      default -> throw new IllegalArgumentException(words[0]);
    }
    return text.toString().getBytes(StandardCharsets.UTF_8);
  }
}
