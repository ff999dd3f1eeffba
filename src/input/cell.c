#include "input/cell.h"

#include <ctype.h>
#include <strings.h>

#include "input/number.h"

#define DIGITS "0123456789"

/* Each list has a space before and after every word. */
static const char blanks[] =
    " - -- . * ? na n/a #n/a nan nd n.d. null none nil missing unknown auto "
    "default all inf -inf failed error timeout ";
static const char truth_values[] = " true false yes no ";
static const char file_suffixes[] =
    " gz bgz bz2 xz zst zip tar fq fastq fa fas fasta fna faa bam sam cram vcf bcf bed gff gff3 "
    "gtf "
    "bw pod5 fast5 txt csv tsv json yaml yml xml dat log h5 hdf5 h5ad nc npy npz pt pkl rds mat "
    "parquet fits root pdb cif sdf mol mol2 xyz smi inp mzml raw nii dcm mrc tif tiff png jpg jpeg "
    "wav mp4 pdf py sh ";
static const char key_names[] =
    " id ids sampleid geneid name names samplename sample samples gene genes symbol feature otu "
    "taxon species strain accession subject patient compound country state city region station "
    "site label ";
static const char other_names[] =
    " file files filename path dir directory folder url fastq fq bam vcf fasta reads index barcode "
    "lane well plate library run batch replicate rep group condition treatment genotype tissue sex "
    "age type status description comment comments note notes key value parameter metric model "
    "method seed dose date time year count length score energy temperature weight chrom "
    "chromosome pos position start end strand strandedness sequence smiles query author title ";
/* Names that go on with 1 or 2, for the two ends of a read pair. */
static const char paired_names[] = " r fq fastq read reads index ";
static const char type_names[] =
    " categorical numeric numerical continuous discrete string str text character chr char factor "
    "fct integer int int32 int64 float float32 float64 double dbl real number num decimal bool "
    "boolean logical lgl date datetime object varchar file path ";

struct word {
    const char *text;
    size_t length;
};

static bool is_listed(const char *list, struct word word)
{
    char wanted[24] = " ";
    if (!word.length || word.length + 3 > sizeof wanted || memchr(word.text, ' ', word.length))
        return false;
    for (size_t i = 0; i < word.length; i++)
        wanted[i + 1] = (char)tolower((unsigned char)word.text[i]);
    wanted[word.length + 1] = ' ';
    return strstr(list, wanted);
}

static struct word whole(const char *text)
{
    return (struct word){text, strlen(text)};
}

/* The last run of letters, which a capital also begins, as in sampleName. */
static struct word last_word(const char *cell)
{
    const char *end = cell + strlen(cell);
    while (end > cell && !isalpha((unsigned char)end[-1]))
        end--;
    const char *start = end;
    while (start > cell && isalpha((unsigned char)start[-1]) &&
           !(start < end && isupper((unsigned char)*start) && islower((unsigned char)start[-1])))
        start--;
    return (struct word){start, (size_t)(end - start)};
}

char *cell_trim(char *cell)
{
    static const char no_break_space[] = "\xc2\xa0";
    while (str_starts(cell += strspn(cell, " \t\n"), no_break_space))
        cell += 2;
    for (size_t length = strlen(cell); length; cell[length] = '\0') {
        if (length >= 2 && str_equal(cell + length - 2, no_break_space))
            length -= 2;
        else if (strchr(" \t\n", cell[length - 1]))
            length--;
        else
            break;
    }
    return cell;
}

/* Whether the cell looks like a path.
 * One slash between letters is not enough, since names have it: mg/ml, Tumor/Normal. */
static bool is_file(const char *cell)
{
    const char *dot = strrchr(cell, '.'), *slash = strchr(cell, '/');
    if (dot && dot > cell && is_listed(file_suffixes, whole(dot + 1)))
        return true;
    return slash && !strpbrk(cell, " (") &&
           (strchr("/.~$", *cell) || strchr(slash + 1, '/') || (dot && dot > slash));
}

enum cell_kind cell_kind(const char *cell)
{
    if (number_is(cell))
        return CELL_NUMBER;
    if (!*cell || is_listed(blanks, whole(cell)))
        return CELL_BLANK;
    if (isdigit((unsigned char)*cell) && !cell[strspn(cell, DIGITS "-/:. TZ+")] &&
        strlen(cell) >= 8)
        return CELL_DATE;
    if (is_file(cell))
        return CELL_FILE;
    return strlen(cell) >= 6 && !cell[strspn(cell, "ACGTN")] ? CELL_BASES : CELL_TEXT;
}

bool cell_is_key_name(const char *cell)
{
    struct word word = last_word(cell);
    return !word.text[word.length] && is_listed(key_names, word) && !is_file(cell);
}

bool cell_is_usual_name(const char *cell)
{
    struct word word = last_word(cell);
    const char *rest = word.text + word.length;
    if (is_file(cell))
        return false;
    if (!*rest)
        return is_listed(key_names, word) || is_listed(other_names, word);
    rest += *rest == '_';
    return word.text == cell && strchr("12", *rest) && strlen(rest) == 1 &&
           is_listed(paired_names, word);
}

bool cells_are_plain(char *const *cells, size_t count)
{
    size_t letters = 0;
    for (size_t i = 0; i < count; i++) {
        if (*cells[i] == '#' || cell_is_usual_name(cells[i]))
            return false;
        letters += islower((unsigned char)*cells[i]) && !cells[i][1];
    }
    return letters < MAX(count, (size_t)2); /* else it is as x,y */
}

bool cell_is_plain_above(const char *cell, const char *beneath)
{
    return !cell_kind_is_value(cell_kind(beneath)) && !(strlen(cell) == 1 && strlen(beneath) > 1);
}

bool cell_is_named_in(const char *cell, const char *code)
{
    for (const char *at = code; *cell && (at = strcasestr(at, cell)); at++) {
        bool after_escape = at - code > 1 && at[-2] == '\\'; /* as in "a\tb" */
        if ((at == code || after_escape || !isalnum((unsigned char)at[-1])) &&
            !isalnum((unsigned char)at[strlen(cell)]))
            return true;
    }
    return false;
}

bool cell_is_type_name(const char *cell)
{
    cell += *cell == '<';
    return is_listed(type_names, (struct word){cell, strcspn(cell, ">(")});
}

bool cell_ends_alike(const char *a, const char *b)
{
    struct word x = last_word(a), y = last_word(b);
    return x.length == y.length && memcmp(x.text, y.text, x.length) == 0;
}

static size_t count_digits(const char *cell)
{
    size_t count = 0;
    for (; *cell; cell++)
        count += isdigit((unsigned char)*cell) != 0;
    return count;
}

/* chr1, chrX, chr2:5-9; but not chr or chrom. */
static bool is_locus(const char *cell)
{
    return str_starts(cell, "chr") && cell[3] && strchr(DIGITS "XYM", cell[3]);
}

bool cell_is_sibling(const char *a, const char *b)
{
    if ((count_digits(a) >= 3 && count_digits(b) >= 3) || (is_locus(a) && is_locus(b)) ||
        (is_listed(truth_values, whole(a)) && is_listed(truth_values, whole(b))))
        return true;
    for (char before = '\0'; *a && *b; before = a[-1]) {
        size_t a_digits = strspn(a, DIGITS), b_digits = strspn(b, DIGITS);
        if (a_digits && b_digits)
            a += a_digits, b += b_digits;
        else if (*a == *b)
            a++, b++;
        else
            return before && strchr("_- ", before) && !a[1] && !b[1];
    }
    return !*a && !*b;
}
