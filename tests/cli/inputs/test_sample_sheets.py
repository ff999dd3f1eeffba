"""Sheets as the field saves them read as their samples alone, or are refused with the cause."""

import json

import pytest

ROWS = [{"sample": "liver", "reads": "a.fq"}, {"sample": "lung", "reads": "b.fq"}]
HEADER, BODY = "sample,reads\n", "liver,a.fq\nlung,b.fq\n"
VERSION_1 = f"""[Header]
IEMFileVersion,4
Description,"run 7, again"

[Reads]
151

[Settings]
Adapter,CTGTCTCT

[Data]
{HEADER}{BODY}"""
VERSION_2 = f"""[Header]
FileFormatVersion,2
[BCLConvert_Settings]
SoftwareVersion,4.1.7
[BCLConvert_Data]
{HEADER}{BODY}
[Cloud_Data]
sample,project,kit
liver,p,k
[DragenGermline_Data]
sample,genome
liver,hg38
"""


def padded(text):
    return "".join(line + "," * (4 - line.count(",")) + "\r\n" for line in text.splitlines())


def tabs(text):
    return text.replace(",", "\t")


SAVED = {
    "Illumina 1": VERSION_1,
    "Illumina 1, padded": padded(VERSION_1),
    "Illumina 1, semicolons": padded(VERSION_1).replace(",", ";"),
    "Illumina 1, UTF-16": tabs(VERSION_1).encode("utf-16"),
    "Illumina 2": VERSION_2,
    "Illumina 2, padded": padded(VERSION_2).encode("utf-8-sig"),
    "only [Data]": f'"[Data]",\n{HEADER}{BODY}',
    "QIIME types": tabs(f"{HEADER}#q2:types,categorical\n{BODY}"),
    "bare types": f"{HEADER}string,path\n{BODY}",
    "a rule": f"{HEADER}------,-----\n{BODY}",
    "comments beneath": f'{HEADER}#the tissue,its file\n# see "notes, page 2\n#\n{BODY}#end\n',
    "a comment that a spreadsheet quoted": f'{HEADER}"#fasted, overnight",\n{BODY}',
    "a row commented out": f"{HEADER}#heart,c.fq\n{BODY}",
    "a header commented out": f"#tissue,scan\n{HEADER}{BODY}",
    "many comments above": "##contig=<ID=c,length=9>\n# one, two\n" * 300 + HEADER + BODY,
    "a title with more commas": f"Mice, March, second batch\n{HEADER}{BODY}",
    "a title of one word": f"Mice\n{HEADER}{BODY}",
    "spaces": "sample reads\nliver a.fq\nlung b.fq\n",
    "spaces, aligned": "  sample   reads \n  liver    a.fq\n  lung     b.fq\n",
    "spaces, quoted": '"sample" "reads"\n"liver" "a.fq"\n"lung" "b.fq"\n',
    "spaces, commented": "# made by hand\n# sample reads\nliver a.fq\n# x\nlung b.fq\n",
    "spaces, with a title": "Mice of March\nsample reads\nliver a.fq\nlung b.fq\n",
}


def run(snug, content, *args, expect=0):
    snug.write("table", content)
    return snug("run", "-k", "--table", "table", *args, "--", "echo", "{row}", expect=expect)


def rows(snug, content, *args):
    return [json.loads(line) for line in run(snug, content, *args).stdout.splitlines()]


@pytest.mark.parametrize("form", SAVED)
def test_a_sheet_reads_as_its_samples(snug, form):
    assert rows(snug, SAVED[form]) == ROWS


@pytest.mark.parametrize(
    "content",
    [
        BODY,
        tabs(BODY),
        BODY.replace(",", " "),
        BODY.replace(",", ";"),
        f"# tissue,file\n{BODY}",
        f"Project X,March\nSample,Reads\n{BODY}",
        HEADER + BODY,
    ],
)
def test_table_columns_names_them(snug, content):
    assert rows(snug, content, "--table-columns", "sample, reads") == ROWS


@pytest.mark.parametrize("key", ["[sample, reads]", "'sample,reads'"])
def test_table_columns_in_a_campaign_file(snug, key):
    snug.write("t", BODY)
    keys = f"table: t, table_columns: {key}, command: 'echo {{reads}}', keep_order: true"
    snug.write("snug.yaml", f"campaigns: {{c: {{{keys}}}}}")
    assert snug("run").stdout == "a.fq\nb.fq\n"


@pytest.mark.parametrize(
    "content",
    [
        BODY,
        "a\t1\nb\t2\n",
        "a 1\nb 2\n",
        "a;1\nb;2\n",
        "liver,a.fq\n",
        "S1,case\nS2,healthy\n",
        "liver,tumor\nlung,healthy\nheart,tumor\n",
        "liver,AACCGGTT\nlung,TTGGCCAA\n",
        "liver,2024-03-01\nlung,2024-03-02\n",
        "liver,/data/liver\nlung,/data/lung\n",
        "wt_a,x\nwt_b,y\n",
        "SRR1234567\nERR7654321\n",
        "a.fq\nb.fq\n",
        "a,1,2,3,4\nb,5,3,1,2\n",
        "length,300\ngc,0.5\n",
        "X,NA,100\n1,7,200\n2,8,300\n",
        "# made by hand\nliver,3\nlung,4\n",
        "My mice\n\nliver,3\nlung,4\n",
    ],
)
def test_a_first_row_of_data_is_not_taken_for_a_header(snug, content):
    message = run(snug, content, expect=2).stderr
    assert "no header" in message and "--table-columns" in message


@pytest.mark.parametrize(
    "content",
    [
        "sample,fastq_1,fastq_2\nsample_1,a_1.fq.gz,a_2.fq.gz\nsample_2,b_1.fq.gz,b_2.fq.gz\n",
        "R1,R2\na_R1.fq,a_R2.fq\n",
        "x1,x2\n1,2\n",
        "sample,control\nA,control\nB,input\n",
        "gene,0,24,48\nTP53,1.5,2,3\n",
        "country,2019,2020\nChad,1,2\n",
        "state,2018\nOhio,red\n",
        "team,0,1,2,3,4,5,6,7,8,9\nOwls,5,3,1,4,4,2,6,7,1,0\n",
        "Geneid,a.bam,b.bam\ng1,5,6\n",
        "place,2024-03-01,2024-03-02\nOslo,5,6\n",
        "Sepal.Length,mg/ml,Tumor/Normal\n5.1,2,T\n",
        "A260,A280\n0.5,0.3\n",
        "Sample name,dose\nblank,vehicle\na,1\nb,2\n",
        "key,value\nname,foo\nseed,5\n",
        "net,lr,batch\nbase,default,auto\na,1,2\nb,3,4\n",
        "colour,n\n#ff0000,1\nred,2\n",
        "tube,n\n#1,5\n#2,6\n",
        "[Na+],smiles\n1,[Na+]\n",
        "Full name\nAda King\nPlato\n",
        "smiles\n[Data]C\n[NH3]\n[CH4]\n",
    ],
)
def test_an_ordinary_header_is_not_refused(snug, content):
    header, *body = (line.split(",") for line in content.splitlines())
    assert rows(snug, content) == [dict(zip(header, row)) for row in body]


@pytest.mark.parametrize(
    "content",
    [
        "parent1,parent2\nP1,P2\nP3,P4\n",
        "animal,diet\nfox,meat\ncow,grass\n",
        "command\necho hi\nsleep 1\nsleep 2\n",
    ],
)
def test_nor_is_one_of_plain_words_that_the_command_mentions(snug, content):
    header, *body = (line.split(",") for line in content.splitlines())
    found = rows(snug, content, "--env", f"KEY={header[0]}")
    assert found == [dict(zip(header, row)) for row in body]


@pytest.mark.parametrize(
    "content, cause",
    [
        (f"Project X,March\n{HEADER}{BODY}", "line 1 is ambiguous"),
        (f"Project X,March\nanimal,scan\n{BODY}", "line 1 is ambiguous"),
        ("Cohort,spring\nsample,group\nA,wt\nB,ko\n", "line 1 is ambiguous"),
        (f"Project,X\nExported,2024-03-01\n{HEADER}{BODY}", "line 1 is ambiguous"),
        ("Cell type\nT cell\nB cell\n", "its spaces may separate 2 columns"),
        ("Sample name\nMouse 1\nRat 2\n", "--table-columns 'Sample,name', or 'Sample name'"),
        ("pid rss command\n1 20 init\n2 30 sleep 5\n", "differ in their number of words"),
        ("sample,group\nstring,factor\nA,wt\n", "line 2 looks like a row of types"),
        ("sample,dose\n,mg\nA,1\n", "line 2 looks like a row of units"),
        ("sample,dose\n,-\nA,1\n", "line 2 looks like a row of units"),
        (f"Project X,March\n#{HEADER}{BODY}", "line 1 is ambiguous"),
        ("tube,dose\n1,5\n#2,6\n", "line 3 is ambiguous: it may be a comment or a row"),
        ("[Header]\nDate,today\n[Reads]\n151\n", "its sections: [Header] [Reads]"),
        (VERSION_1 + VERSION_1, "several of them could hold the samples"),
        (VERSION_1 + "heart,c.fq,x\n", "line 15 has 3 cells, but the header on line 12"),
        ("[Header]\nDate,today\n[Data]\n", "is empty"),
        (b"\xfd7zXZ\0", "xz -dc"),
    ],
)
def test_a_bad_sheet_is_refused(snug, content, cause):
    assert cause in run(snug, content, expect=2).stderr


@pytest.mark.parametrize(
    "content, columns, cause",
    [
        (BODY, "a", "line 1 has 2 cells, but --table-columns names 1"),
        (tabs(BODY), "a,b,c", "line 1 has 2 cells, but --table-columns names 3"),
        (BODY + "x,y,z\n", "a,b", "line 3 has 3 cells, but --table-columns names 2"),
        (HEADER + BODY, "a,b", "line 1 looks like a header"),
        (BODY, "a,,b", "column 2 has no name"),
        (BODY, "a,A", "two columns are named 'A'"),
        ('{"a": 1}', "a", "the table is JSON"),
    ],
)
def test_table_columns_that_do_not_fit_are_refused(snug, content, columns, cause):
    assert cause in run(snug, content, "--table-columns", columns, expect=2).stderr


def test_table_columns_settles_what_spaces_mean(snug):
    content = "Cell type\nT cell\n"
    assert rows(snug, content, "--table-columns", "Cell type") == [{"Cell type": "T cell"}]
    two = ("--table-columns", "cell,type", "--name", "two")
    assert rows(snug, content, *two) == [{"cell": "T", "type": "cell"}]


def test_a_marked_name_is_a_placeholder_without_its_mark(snug):
    snug.write("map.txt", "#SampleID\tDiet\n#fasted overnight\n#q2:types\tcategorical\nPC\tfat\n")
    assert snug("run", "--table", "map.txt", "--", "echo {sampleid} {diet}").stdout == "PC fat\n"


def test_numbers_in_a_json_table_stay_as_written(snug):
    numbers = [str(2**127 + 1), str(2**127 + 2), str(-(2**64)), "0.10", "1E5", "-0", "1e999"]
    snug.write("t.jsonl", "".join(f'{{"seed": {n}, "more": [{n}]}}\n' for n in numbers))
    done = snug("run", "-k", "--table", "t.jsonl", "--", "echo", "{seed}", "{more}")
    assert done.stdout.splitlines() == [f"{n} [{n}]" for n in numbers]


TRACE = "group,input_bytes,peak_bytes,seconds,requested_bytes\n" + "".join(
    f"a,{n},{n}000000000,1.5,8000000000\n" for n in (1, 2, 3)
)


@pytest.mark.parametrize(
    "content",
    [TRACE.replace(",", ";").replace(".", ","), f"Trace of March\n{tabs(TRACE)}# end\n", TRACE],
    ids=["semicolons", "title and tabs", "clean"],
)
def test_replay_reads_a_trace_as_a_table(snug, content):
    snug.write("clean.csv", TRACE), snug.write("t.csv", content.encode("utf-16"))
    assert snug("replay", "t.csv").stdout == snug("replay", "clean.csv").stdout


def test_replay_does_not_replay_totals(snug):
    snug.write("t.csv", TRACE + "Total,6,6000000000,4.5,24000000000\n")
    assert "line 5 looks like a row of totals" in snug("replay", "t.csv", expect=2).stderr


@pytest.mark.parametrize("text", ["liver\nlung\n", "TP53\nEGFR\n", "WT,ctrl\nKO,drug\n"])
def test_plain_words_are_no_header_unless_the_command_names_one(snug, text):
    snug.write("t.csv", text)
    header, *rows = text.split()
    table = ["run", "-k", "--table", "t.csv"]
    assert "--table-columns" in snug(*table, "--", "echo", "{id}", expect=2).stderr
    assert snug(*table, "--table-columns", header, "--", "echo", "{id}").stdout.split() == rows
    snug(*table, "--", "echo", "{id}", "{%s}" % header.split(",")[0])
    names = ",".join("AB"[: header.count(",") + 1])
    done = snug(*table, "--table-columns", names, "--", "echo", "row", "{id}")
    assert done.stdout.split()[1::2] == [header, *rows]


def test_nor_are_they_for_row_or_a_function_that_names_none(snug):
    snug.write("t.csv", "organ,drug\nliver,none given\n")
    snug.write("all.py", "def f(row): return list(row.values())")
    snug.write("one.py", "def f(row): return row['organ']")
    for way in ["--", "echo", "{row}"], ["--python", "all.py:f"], ["--", "printenv", "SNUG_ID"]:
        assert "--table-columns" in snug("run", "--table", "t.csv", *way, expect=2).stderr
    snug("run", "--table", "t.csv", "--python", "one.py:f")


@pytest.mark.parametrize("text", ["mapped,yes\nsorted,no\n", "a,TRUE\nb,FALSE\n", "chrX\nchr1\n"])
def test_truth_values_and_loci_are_data(snug, text):
    snug.write("t.csv", text)
    assert "no header" in snug("run", "--table", "t.csv", "--", "echo", "{row}", expect=2).stderr
