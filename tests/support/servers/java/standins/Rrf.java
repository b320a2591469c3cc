package standins;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.lucene.search.ScoreDoc;
import org.elasticsearch.index.query.QueryBuilder;
import org.elasticsearch.search.rank.RankDoc;
import org.elasticsearch.search.retriever.CompoundRetrieverBuilder;
import org.elasticsearch.search.retriever.RetrieverParserContext;
import org.elasticsearch.xcontent.ConstructingObjectParser;
import org.elasticsearch.xcontent.ParseField;
import org.elasticsearch.xcontent.XContentBuilder;

/**
 * An rrf retriever. Only its sum is ours: the server's own classes run the legs, with their
 * filters, windows and statistics, and apply the rest of the search to the fused list.
 */
class Rrf extends CompoundRetrieverBuilder<Rrf> {
    @SuppressWarnings("unchecked")
    static final ConstructingObjectParser<Rrf, RetrieverParserContext> PARSER = new ConstructingObjectParser<>(
        "rrf",
        given -> new Rrf((List<RetrieverSource>) given[0], given[1] == null ? 10 : (int) given[1], given[2] == null ? 60 : (int) given[2])
    );

    static {
        PARSER.declareObjectArray(
            ConstructingObjectParser.constructorArg(),
            (parser, context) -> RetrieverSource.from(parseInnerRetrieverBuilder(parser, context)),
            new ParseField("retrievers")
        );
        PARSER.declareInt(ConstructingObjectParser.optionalConstructorArg(), RANK_WINDOW_SIZE_FIELD);
        PARSER.declareInt(ConstructingObjectParser.optionalConstructorArg(), new ParseField("rank_constant"));
        declareBaseParserFields(PARSER);
    }

    final int constant;

    Rrf(List<RetrieverSource> legs, int window, int constant) {
        super(new ArrayList<>(legs), window);
        this.constant = constant;
    }

    @Override
    protected RankDoc[] combineInnerRetrieverResults(List<ScoreDoc[]> legs, boolean explain) {
        Map<List<Integer>, RankDoc> fused = new HashMap<>();
        for (ScoreDoc[] leg : legs) {
            for (int at = 0; at < leg.length; at++) {
                var blank = new RankDoc(leg[at].doc, 0, leg[at].shardIndex);
                fused.computeIfAbsent(List.of(blank.shardIndex, blank.doc), key -> blank).score += 1f / (constant + at + 1);
            }
        }
        RankDoc[] best = fused.values().stream().sorted().limit(rankWindowSize).toArray(RankDoc[]::new);
        for (int at = 0; at < best.length; at++) best[at].rank = at + 1;
        return best;
    }

    @Override
    protected Rrf clone(List<RetrieverSource> legs, List<QueryBuilder> filters) {
        var copy = new Rrf(legs, rankWindowSize, constant);
        copy.preFilterQueryBuilders = filters;
        return copy;
    }

    @Override
    public String getName() {
        return "rrf";
    }

    @Override
    protected void doToXContent(XContentBuilder builder, Params params) {}
}
