package standins;

import java.io.IOException;
import org.apache.lucene.analysis.tokenattributes.PositionIncrementAttribute;
import org.apache.lucene.document.Field;
import org.apache.lucene.document.IntField;
import org.elasticsearch.index.analysis.NamedAnalyzer;
import org.elasticsearch.index.mapper.DocumentParserContext;
import org.elasticsearch.index.mapper.FieldMapper;
import org.elasticsearch.index.mapper.MappedFieldType;
import org.elasticsearch.index.mapper.MapperBuilderContext;
import org.elasticsearch.index.mapper.NumberFieldMapper.NumberFieldType;
import org.elasticsearch.index.mapper.NumberFieldMapper.NumberType;

/** An integer field that holds the number of positions in a text. */
class TokenCount extends FieldMapper {
    static final String TYPE = "token_count";

    static class Builder extends FieldMapper.Builder {
        final Parameter<NamedAnalyzer> analyzer = Parameter.analyzerParam("analyzer", true, m -> ((TokenCount) m).analyzer, () -> null);
        final Parameter<Boolean> gaps = Parameter.boolParam("enable_position_increments", false, m -> ((TokenCount) m).gaps, true);

        Builder(String name) {
            super(name);
        }

        public String contentType() {
            return TYPE;
        }

        @Override
        protected Parameter<?>[] getParameters() {
            return new Parameter<?>[] { analyzer, gaps };
        }

        @Override
        public TokenCount build(MapperBuilderContext context) {
            var type = new NumberFieldType(context.buildFullName(leafName()), NumberType.INTEGER);
            return new TokenCount(this, type, builderParams(this, context));
        }
    }

    final NamedAnalyzer analyzer;
    final boolean gaps;

    TokenCount(Builder builder, MappedFieldType type, BuilderParams params) {
        super(builder.leafName(), type, params);
        analyzer = builder.analyzer.getValue();
        gaps = builder.gaps.getValue();
    }

    @Override
    protected void parseCreateField(DocumentParserContext context) throws IOException {
        String text = context.parser().textOrNull();
        if (text == null) return;
        int count = 0;
        try (var tokens = analyzer.tokenStream(fullPath(), text)) {
            var step = tokens.addAttribute(PositionIncrementAttribute.class);
            tokens.reset();
            while (tokens.incrementToken()) count += gaps ? step.getPositionIncrement() : Math.min(1, step.getPositionIncrement());
            tokens.end();
            if (gaps) count += step.getPositionIncrement();
        }
        context.doc().add(new IntField(fullPath(), count, Field.Store.NO));
    }

    @Override
    public FieldMapper.Builder getMergeBuilder() {
        return new Builder(leafName()).init(this);
    }

    @Override
    protected String contentType() {
        return TYPE;
    }
}
