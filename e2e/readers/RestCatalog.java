import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.iceberg.Files;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.OutputFile;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;

/** Iceberg's own REST catalog, on loopback and for local tables. Usage: RestCatalog.java PORT */
public class RestCatalog {
  static class LocalFiles implements FileIO {
    static java.io.File file(String url) {
      return new java.io.File(url.replaceFirst("^file:", ""));
    }

    @Override
    public InputFile newInputFile(String url) {
      return Files.localInput(file(url));
    }

    @Override
    public OutputFile newOutputFile(String url) {
      return Files.localOutput(file(url));
    }

    @Override
    public void deleteFile(String url) {
      file(url).delete();
    }
  }

  public static void main(String[] arguments) throws Exception {
    var catalog = new JdbcCatalog(properties -> new LocalFiles(), null, true);
    catalog.initialize("test", Map.of("uri", "jdbc:sqlite:catalog.db", "warehouse", "warehouse", "clients", "1"));
    var context = new ServletContextHandler();
    context.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(catalog))), "/*");
    var server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
    server.setHandler(context);
    server.start();
    server.join();
  }
}
