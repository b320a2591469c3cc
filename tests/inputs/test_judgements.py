import ir_measures
import pytest

from reranker.errors import InputError
from reranker.inputs.judgements import read_judgements

EXPECTED = {"007": {"01": 2, "1": 0}, "7": {"1": -1}}
TREC = "007 0 01 2\n007\tQ0  1 0\n\n7 4.5 1 -1\n"
FORMS = {
    "qrels.txt": TREC,
    "commented.txt": "# round 1\n" + TREC,
    "headed.txt": "qid iter docno rel\n" + TREC,
    "beir.tsv": "query-id\tcorpus-id\tscore\n007\t01\t2\n007\t1\t0\n7\t1\t-1\n",
    "bare.tsv": "007\t01\t2\n007\t1\t0\n7\t1\t-1\n",
    "bare.csv": "007,01,2\n007,1,0\n7,1,-1\n",
    "bare-trec.csv": "007,0,01,2\n007,0,1,0\n7,0,1,-1\n",
    "spaced.csv": "query_id ,doc_id ,relevance\n007, 01, 2E+00\n007, 1, 0\n7, 1, -1.0\n",
    "excel.csv": "\ufeffGrade;Doc ID;Query ID\r\n2,0;01;007\r\n0;1;007\r\n-1;1;7\r\n",
    "a.jsonl": '{"qid": "007", "docid": "01", "rel": 2}\n{"qid": "007", "docid": 1, "rel": false}\n'
    '{"qid": 7, "docid": "1", "rel": "-1"}',
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_judgements(write, name):
    assert read_judgements(write(name, FORMS[name])) == EXPECTED


def test_trec_qrels_read_as_ir_measures_reads_them(write):
    path = write("qrels.txt", TREC)
    theirs = {(q.query_id, q.doc_id, q.relevance) for q in ir_measures.read_trec_qrels(str(path))}
    assert theirs == {(q, d, g) for q, row in read_judgements(path).items() for d, g in row.items()}


def test_a_beir_folder_gives_its_test_split(write, tmp_path):
    write("qrels/test.tsv", FORMS["beir.tsv"])
    write("qrels/train.tsv", "9\t9\t9")
    assert read_judgements(tmp_path) == EXPECTED


def test_a_repeat_counts_once_and_is_named(write):
    with pytest.warns(UserWarning, match="line 5: query '7', document '1' repeats"):
        assert read_judgements(write("q.txt", TREC + "7 0 1 -1\n")) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TREC + "7 0 1 3\n", "line 5: query '7', document '1' is graded 3 here and -1 above"),
        ("1 0 a 0.5\n", "line 1: the grade '0.5' is not a whole number"),
        ("1 0 a nan\n", "the grade is missing"),
        ("qid,docid,rel\n1,a,\n", "line 2: the grade is missing"),
        ("1 0 a 1\n1 0 b\n", "line 2: 3 fields"),
        ("1 Q0 a 1 12.5 mine\n", "looks like a run"),
        ("qid,docid,rank,score\n1,a,1,12\n", "it is a run"),
        ("qid,docid\n1,a\n", "is the relevance"),
        ("id,query_id,movie_id,label\n0,1,a,1\n", "could be 'id' or 'movie_id'; name it `doc_id`"),
        ("id,query_id,url,label\n0,1,a,1\n", "could be 'id' or 'url'"),
        ("qid,docid,score\n1,a,12.5\n", "is this a run"),
        ("1 0 a great\n1 0 b awful\n", "line 1: no number .* --grades 'great=N,awful=N'"),
        ("1 0 a 3\n1 0 b no\n", "line 2: no number is known for the grade 'no'"),
        ("", "holds no judgements"),
    ],
)
def test_a_fault_is_named(write, content, message):
    with pytest.raises(InputError, match=message):
        read_judgements(write("qrels", content))


@pytest.mark.parametrize("header", ["id,query_id,product_id,label", "note,qid,movieId,rel"])
def test_a_rows_own_id_is_not_the_document(write, header):
    assert read_judgements(write("a.csv", f"{header}\n0,0,1,0\n1,0,0,2")) == {"0": {"1": 0, "0": 2}}


@pytest.mark.parametrize(
    ("ratings", "expected"),
    [("0.7 1.0 0", [7, 10, 0]), ("0.333 2", [333, 2000]), ("41.234 0.001", [4123, 1])],
)
def test_fractional_ratings_keep_their_proportions(write, ratings, expected):
    rows = "".join(f"oak,{at},{rating}\n" for at, rating in enumerate(ratings.split()))
    with pytest.warns(UserWarning, match="multiplied by 1"):
        found = read_judgements(write("a.csv", "query,docid,rating\n" + rows))
    assert list(found["oak"].values()) == expected


def test_given_grades_can_shift_numbers_too(write):
    path = write("qrels", "1 0 a 1\n1 0 b 4\n1 0 c Spam\n")
    with pytest.warns(UserWarning, match="count as 1=0,spam=-1"):
        found = read_judgements(path, grades={"1": 0, "spam": -1})
    assert found == {"1": {"a": 0, "b": 4, "c": -1}}
    with pytest.raises(InputError, match="--grades takes words and whole numbers"):
        read_judgements(path, grades="spam=low")
