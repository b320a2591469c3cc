import java.nio.file.Path;
import java.util.Map;
import java.util.Set;
import org.elasticsearch.common.logging.LogConfigurator;
import org.elasticsearch.common.settings.Settings;
import org.elasticsearch.node.InternalSettingsPreparer;
import org.elasticsearch.node.Node;
import org.elasticsearch.plugins.PluginsLoader;

/** Starts Elasticsearch 9 from its jars, which are published without the launcher. */
public class Main {
    public static void main(String[] args) throws Exception {
        var home = Settings.builder().put("path.home", args[0]).build();
        LogConfigurator.configureESLogging();
        LogConfigurator.configureWithoutConfig(home);
        var environment = InternalSettingsPreparer.prepareEnvironment(home, Map.of(), Path.of(args[1]), () -> "node");
        var modules = PluginsLoader.loadModulesBundles(environment.modulesDir(), false);
        new Node(environment, PluginsLoader.createPluginsLoader(modules, Set.of(), Map.of(), false)).start();
        Thread.currentThread().join();
    }
}
