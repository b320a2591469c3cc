package standins;

import java.io.IOException;
import java.io.StringReader;
import java.text.ParseException;
import org.apache.lucene.analysis.TokenStream;
import org.apache.lucene.analysis.core.WhitespaceAnalyzer;
import org.apache.lucene.analysis.synonym.SolrSynonymParser;
import org.apache.lucene.analysis.synonym.SynonymGraphFilter;
import org.apache.lucene.analysis.synonym.SynonymMap;
import org.elasticsearch.common.settings.Settings;
import org.elasticsearch.index.analysis.TokenFilterFactory;

/** Lucene's filter, for inline rules whose words need no analysis. */
record SynonymGraph(String name, SynonymMap rules) implements TokenFilterFactory {
    static SynonymGraph of(String name, Settings settings) throws IOException {
        var parser = new SolrSynonymParser(true, true, new WhitespaceAnalyzer());
        try {
            parser.parse(new StringReader(String.join("\n", settings.getAsList("synonyms"))));
        } catch (ParseException error) {
            throw new IllegalArgumentException(error);
        }
        return new SynonymGraph(name, parser.build());
    }

    @Override
    public TokenStream create(TokenStream tokens) {
        return rules.fst == null ? tokens : new SynonymGraphFilter(tokens, rules, false);
    }
}
