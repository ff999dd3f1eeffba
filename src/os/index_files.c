#include "os/index_files.h"

#include <unistd.h>

#define FASTA ".fa .fasta .fna .faa .fas .fa.gz .fasta.gz .fna.gz"

/* Lists are separated by spaces. A quick search gives a family up if its first suffix is missing.
 */
static const struct {
    const char *suffixes;
    const char *of;     /* the endings of the files that usually have it; "" for any */
    bool by_prefix;     /* programs are also given a name that is no file */
    bool replaces_last; /* as in ref.dict, for ref.fa */
} families[] = {
    {".fai", .of = FASTA " .fq .fastq"},
    {".gzi", .of = ".gz .bgz"},
    {".dict", .of = FASTA, .replaces_last = true},
    {".bai", .of = ".bam"},
    {".bai", .of = ".bam", .replaces_last = true},
    {".crai", .of = ".cram"},
    {".csi", .of = ".bam .bcf .gz .bgz"},
    {".tbi", .of = ".gz .bgz"},
    {".pbi", .of = ".bam"},
    {".idx", .of = ""},
    {".mmi", .of = FASTA},
    {".h3m .h3i .h3f .h3p", .of = ".hmm"},
    {".i1m .i1i .i1f .i1p", .of = ".cm"},
    {".shx", .of = ".shp", .replaces_last = true},
    {".dbf", .of = ".shp", .replaces_last = true},
    {".amb .ann .bwt .pac .sa .alt .0123 .bwt.2bit.64", FASTA, .by_prefix = true},
    {".1.bt2 .2.bt2 .3.bt2 .4.bt2 .rev.1.bt2 .rev.2.bt2", FASTA, .by_prefix = true},
    {".1.bt2l .2.bt2l .3.bt2l .4.bt2l .rev.1.bt2l .rev.2.bt2l", FASTA, .by_prefix = true},
    {".1.ebwt .2.ebwt .3.ebwt .4.ebwt .rev.1.ebwt .rev.2.ebwt", FASTA, .by_prefix = true},
    {".1.ht2 .2.ht2 .3.ht2 .4.ht2 .5.ht2 .6.ht2 .7.ht2 .8.ht2", FASTA, .by_prefix = true},
    {".nin .nhr .nsq .ndb", FASTA, .by_prefix = true},
    {".pin .phr .psq .pdb", FASTA, .by_prefix = true},
    {".nal", FASTA, .by_prefix = true},
    {".pal", FASTA, .by_prefix = true},
    {".dmnd", FASTA, .by_prefix = true},
    {".bim .bed .fam", NULL, .by_prefix = true},
    {".pgen .pvar .psam", NULL, .by_prefix = true},
};

/* The length of the item of the list that the name ends with, or 0. */
static size_t ending_of(const char *name, const char *list)
{
    size_t name_length = strlen(name);
    for (size_t length; (length = strcspn(list, " ")); list += length + (list[length] == ' '))
        if (length < name_length && memcmp(name + name_length - length, list, length) == 0)
            return length;
    return 0;
}

static void add_family(const char *name, size_t kept, const char *list, bool thorough,
                       struct strvec *paths)
{
    const char *first = list;
    for (size_t length; (length = strcspn(list, " ")); list += length + (list[length] == ' ')) {
        AUTO(str_free) char *path = str_printf("%.*s%.*s", (int)kept, name, (int)length, list);
        if (access(path, F_OK) == 0)
            strvec_take(paths, STEAL(path));
        else if (list == first && !thorough)
            return;
    }
}

void index_files_find(const char *name, enum index_search search, struct strvec *paths)
{
    for (size_t i = 0; i < ARRAY_LEN(families); i++) {
        const char *of = families[i].of;
        size_t ending = of && search != INDEX_OF_PREFIX ? ending_of(name, of) : 0;
        bool is_likely = search == INDEX_OF_PREFIX ? families[i].by_prefix : ending || (of && !*of);
        if (families[i].replaces_last ? ending : is_likely || search == INDEX_ANY)
            add_family(name, strlen(name) - (families[i].replaces_last ? ending : 0),
                       families[i].suffixes, search == INDEX_ANY, paths);
    }
}

bool index_files_is_beside_its_file(const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(families); i++) {
        size_t ending = ending_of(path, families[i].suffixes);
        AUTO(str_free) char *file = ending ? str_ndup(path, strlen(path) - ending) : NULL;
        if (file && families[i].of && ending_of(file, families[i].of) && access(file, F_OK) == 0)
            return true;
    }
    return false;
}
