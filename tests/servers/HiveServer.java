import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.hive.thriftserver.HiveThriftServer2;

/**
 * Spark's Thrift server, twice over one catalog. Its arguments: the ports for LDAP, for Kerberos, to open when ready,
 * and to wait for.
 */
public class HiveServer {
  public static void main(String[] arguments) throws Exception {
    var settings = new Configuration();
    UserGroupInformation.setConfiguration(settings);
    UserGroupInformation.loginUserFromKeytab(
        settings.get("hive.server2.authentication.kerberos.principal"),
        settings.get("hive.server2.authentication.kerberos.keytab"));
    for (int at = 3; at < arguments.length; at++) await(arguments[at]);
    var spark = SparkSession.builder().enableHiveSupport().getOrCreate();
    for (int at = 0; at < 2; at++) {
      spark.conf().set("hive.server2.authentication", at == 0 ? "LDAP" : "KERBEROS");
      spark.conf().set("hive.server2.thrift.port", arguments[at]);
      // Hive keeps its settings by thread.
      var own = new Thread(() -> HiveThriftServer2.startWithContext(spark.sqlContext()));
      own.setUncaughtExceptionHandler(
          (thread, failure) -> {
            failure.printStackTrace();
            System.exit(1);
          });
      own.start();
      own.join();
    }
    spark.sql("SHOW TABLES").collect();
    var ready = new ServerSocket(Integer.parseInt(arguments[2]), 50, InetAddress.getLoopbackAddress());
    while (true) ready.accept().close();
  }

  static void await(String port) throws Exception {
    for (int tries = 0; ; tries++, Thread.sleep(200)) {
      try (var probe = new Socket()) {
        probe.connect(new InetSocketAddress(InetAddress.getLoopbackAddress(), Integer.parseInt(port)));
        return;
      } catch (java.net.ConnectException refused) {
        if (tries == 900) throw refused;
      }
    }
  }
}
