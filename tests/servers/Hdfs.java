import java.net.InetAddress;
import java.net.ServerSocket;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.AclEntry;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.security.UserGroupInformation;

/** One name node and one data node. Its arguments: a user, and the ports for RPC, for HTTP, and to open when ready. */
public class Hdfs {
  public static void main(String[] arguments) throws Exception {
    var settings = new HdfsConfiguration();
    UserGroupInformation.setConfiguration(settings);
    var cluster = new MiniDFSCluster.Builder(settings, new java.io.File("data"));
    cluster.nameNodePort(Integer.parseInt(arguments[1])).nameNodeHttpPort(Integer.parseInt(arguments[2]));
    FileSystem files = cluster.storagesPerDatanode(1).build().getFileSystem();
    String user = arguments[0];
    folder(files, "/tmp", "other::rwx");
    folder(files, "/warehouse", "user:impala:rwx,other::r-x");
    folder(files, "/staging", "user:impala:rwx,user:" + user + ":rwx,other::---");
    var ready = new ServerSocket(Integer.parseInt(arguments[3]), 50, InetAddress.getLoopbackAddress());
    while (true) ready.accept().close();
  }

  static void folder(FileSystem files, String path, String rights) throws Exception {
    files.mkdirs(new Path(path));
    String inherited = "default:" + rights.replace(",", ",default:");
    files.modifyAclEntries(new Path(path), AclEntry.parseAclSpec(rights + "," + inherited, true));
  }
}
