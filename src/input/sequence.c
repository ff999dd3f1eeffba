#include "input/sequence.h"

enum fastx_state { AT_START, IN_FASTA, BEFORE_READ, IN_BASES, IN_QUALITY, FOREIGN, BROKEN };
enum fastx_line { OTHER, RESIDUES, QUALITY };

static void start_record(struct sequence_counts *s, enum fastx_state state)
{
    s->records++;
    s->state = state;
}

/* The kind of the line that begins with `first`.
 * A quality line may start with @ or +, so only its length tells where a FASTQ record ends. */
static enum fastx_line start_line(struct sequence_counts *s, char first)
{
    bool is_comment = first == ';' || first == '#';
    if ((s->state == AT_START || s->state == IN_FASTA) && first == '>')
        start_record(s, IN_FASTA);
    else if ((s->state == AT_START || s->state == BEFORE_READ) && first == '@')
        start_record(s, IN_BASES);
    else if (s->state == IN_BASES && first == '+')
        s->state = IN_QUALITY;
    else if (s->state == IN_BASES || (s->state == IN_FASTA && !is_comment))
        return RESIDUES;
    else if (s->state == IN_QUALITY)
        return QUALITY;
    else if (s->state == AT_START && !is_comment)
        s->state = FOREIGN;
    else if (s->state == BEFORE_READ)
        s->state = BROKEN;
    return OTHER;
}

/* Counts the visible characters.
 * In blocks of a fixed size, which compilers turn into vector instructions even at -O2. */
static int64_t count_visible(const char *text, size_t length)
{
    enum { BLOCK_BYTES = 16 };
    int64_t count = 0;
    for (; length >= BLOCK_BYTES; length -= BLOCK_BYTES, text += BLOCK_BYTES) {
        uint8_t in_block = 0;
        for (size_t i = 0; i < BLOCK_BYTES; i++)
            in_block += (unsigned char)text[i] > ' ';
        count += in_block;
    }
    for (size_t i = 0; i < length; i++)
        count += (unsigned char)text[i] > ' ';
    return count;
}

void sequence_add(struct sequence_counts *sequence, const char *text, size_t length, bool ends_line)
{
    struct sequence_counts *s = sequence;
    for (; !s->in_line && length && (unsigned char)*text <= ' '; length--)
        text++;
    if (!s->in_line)
        s->line_role = length ? start_line(s, *text) : OTHER;
    s->in_line = !ends_line && (s->in_line || length);

    int64_t visible = s->line_role == OTHER ? 0 : count_visible(text, length);
    if (s->line_role == RESIDUES)
        s->residues += visible;
    s->unscored += s->line_role == RESIDUES ? visible : -visible;
    if (ends_line && s->state == IN_QUALITY && s->unscored <= 0)
        s->state = s->unscored ? BROKEN : BEFORE_READ;
}

bool sequence_is_broken(const struct sequence_counts *sequence)
{
    return sequence->state == FOREIGN || sequence->state == BROKEN;
}

const char *sequence_problem(const struct sequence_counts *sequence)
{
    static const char *const problems[] = {
        [IN_BASES] = "it ends in the middle of a FASTQ record",
        [IN_QUALITY] = "it ends in the middle of a FASTQ record",
        [FOREIGN] = "it is neither FASTA nor FASTQ, which start with > or @",
        [BROKEN] =
            "a FASTQ record's quality is not as long as its sequence, or no @ line follows it",
    };
    return problems[sequence->state];
}
