import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.hadoop.hive.shims.ShimLoader;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.hive.thriftserver.HiveThriftServer2;
import org.apache.spark.sql.hive.thriftserver.ui.HiveThriftServer2EventManager;

/**
 * Hive's metastore, and Spark's Thrift server twice over it. Its arguments are ports: for LDAP, for Kerberos, for the
 * metastore, to open when ready, and those to wait for.
 */
public class HiveServer {
  public static void main(String[] arguments) throws Exception {
    Thread.currentThread().setUncaughtExceptionHandler(HiveServer::fail);
    onLoopback();
    var settings = new HiveConf();
    UserGroupInformation.setConfiguration(settings);
    UserGroupInformation.loginUserFromKeytab(
        settings.get("hive.server2.authentication.kerberos.principal"),
        settings.get("hive.server2.authentication.kerberos.keytab"));
    var spark = SparkSession.builder().enableHiveSupport().getOrCreate();
    for (int at = 4; at < arguments.length; at++) await(arguments[at]);
    new Thread(() -> metastore(arguments[2])).start();
    await(arguments[2]);
    HiveThriftServer2.eventManager_$eq(new HiveThriftServer2EventManager(spark.sparkContext()));
    for (int at = 0; at < 2; at++) {
      var own = new HiveConf(settings);
      own.set("hive.server2.authentication", at == 0 ? "LDAP" : "KERBEROS");
      own.set("hive.server2.thrift.port", arguments[at]);
      var server = new HiveThriftServer2(spark.sqlContext());
      server.init(own);
      server.start();
    }
    spark.sql("CREATE DATABASE hub");
    var ready = new ServerSocket(Integer.parseInt(arguments[3]), 50, InetAddress.getLoopbackAddress());
    while (true) ready.accept().close();
  }

  static void metastore(String port) {
    try {
      TxnDbUtil.prepDb(new HiveConf()); // the tables for locks
      HiveMetaStore.startMetaStore(Integer.parseInt(port), ShimLoader.getHadoopThriftAuthBridge(), new HiveConf());
    } catch (Throwable failure) {
      fail(null, failure);
    }
  }

  /** The metastore listens on every interface. Here "every" is made to mean loopback. */
  static void onLoopback() throws Exception {
    var provider = InetAddress.class.getDeclaredField("impl");
    provider.setAccessible(true);
    var wildcard = provider.get(null).getClass().getDeclaredField("anyLocalAddress");
    wildcard.setAccessible(true);
    wildcard.set(provider.get(null), InetAddress.getLoopbackAddress());
  }

  static void fail(Thread thread, Throwable failure) {
    failure.printStackTrace();
    Runtime.getRuntime().halt(1);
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
