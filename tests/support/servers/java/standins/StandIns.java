package standins;

import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.apache.lucene.analysis.Analyzer;
import org.apache.lucene.analysis.cjk.CJKAnalyzer;
import org.apache.lucene.analysis.core.WhitespaceTokenizer;
import org.apache.lucene.analysis.de.GermanAnalyzer;
import org.apache.lucene.analysis.en.EnglishAnalyzer;
import org.apache.lucene.analysis.es.SpanishAnalyzer;
import org.apache.lucene.analysis.fr.FrenchAnalyzer;
import org.apache.lucene.analysis.it.ItalianAnalyzer;
import org.apache.lucene.analysis.nl.DutchAnalyzer;
import org.apache.lucene.analysis.pt.PortugueseAnalyzer;
import org.apache.lucene.analysis.ru.RussianAnalyzer;
import org.elasticsearch.index.analysis.PreBuiltAnalyzerProviderFactory;
import org.elasticsearch.index.analysis.PreConfiguredTokenizer;
import org.elasticsearch.index.analysis.TokenFilterFactory;
import org.elasticsearch.index.mapper.FieldMapper;
import org.elasticsearch.index.mapper.Mapper;
import org.elasticsearch.indices.analysis.AnalysisModule.AnalysisProvider;
import org.elasticsearch.indices.analysis.PreBuiltCacheFactory.CachingStrategy;
import org.elasticsearch.plugins.ActionPlugin;
import org.elasticsearch.plugins.AnalysisPlugin;
import org.elasticsearch.plugins.MapperPlugin;
import org.elasticsearch.plugins.Plugin;

/**
 * What nearly every test needs of the modules that Elastic does not publish as artifacts: the
 * token_count field type, Lucene's language analyzers, whitespace tokenizer and synonym graphs,
 * and GET /. None of it scores.
 */
public abstract class StandIns extends Plugin implements ActionPlugin, AnalysisPlugin, MapperPlugin {
    @Override
    public Map<String, Mapper.TypeParser> getMappers() {
        return Map.of(TokenCount.TYPE, new FieldMapper.TypeParser((name, context) -> new TokenCount.Builder(name)));
    }

    @Override
    public Map<String, AnalysisProvider<TokenFilterFactory>> getTokenFilters() {
        return Map.of("synonym_graph", (index, environment, name, settings) -> SynonymGraph.of(name, settings));
    }

    @Override
    public List<PreConfiguredTokenizer> getPreConfiguredTokenizers() {
        return List.of(PreConfiguredTokenizer.singleton("whitespace", WhitespaceTokenizer::new));
    }

    @Override
    public List<PreBuiltAnalyzerProviderFactory> getPreBuiltAnalyzerProviderFactories() {
        return List.of(
            named("cjk", CJKAnalyzer::new),
            named("dutch", DutchAnalyzer::new),
            named("english", EnglishAnalyzer::new),
            named("french", FrenchAnalyzer::new),
            named("german", GermanAnalyzer::new),
            named("italian", ItalianAnalyzer::new),
            named("portuguese", PortugueseAnalyzer::new),
            named("russian", RussianAnalyzer::new),
            named("spanish", SpanishAnalyzer::new)
        );
    }

    private static PreBuiltAnalyzerProviderFactory named(String name, Supplier<Analyzer> analyzer) {
        return new PreBuiltAnalyzerProviderFactory(name, CachingStrategy.ONE, analyzer);
    }
}
