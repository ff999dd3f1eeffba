/* Full file systems and quotas. */
#include "diagnose/rules.h"
#include "diagnose/translations.h"

static const struct rule rules[] = {
    {ROLE_CAUSE, STATUS_OUT_OF_STORAGE, "over quota",
     "dis[kc] quota|\\bEDQUOT\\b|(?:errno|os error|error code)\\W{0,3}122\\b|system error -122|"
     "(?-i:FilesystemQuotaExceeded|DSQuotaExceeded)|(?:write|file ?system|storage|inode).{0,40}"
     "(?:quota exceeded|over quota)|" SAYS_EDQUOT},
    {ROLE_CAUSE, STATUS_OUT_OF_STORAGE, "/dev/shm is full",
     "out of shared memory|insufficient shared memory|unable to write to file </torch_|"
     "/dev/shm.*(?:not (?:have )?enough|insufficient|too small|full)|"
     "Error while creating shared memory segment|posix_fallocate.*\\(28\\)"},
    {ROLE_CAUSE, STATUS_OUT_OF_STORAGE, NULL, "Free disk space available is .* necessary"},
    {ROLE_CAUSE, STATUS_OUT_OF_STORAGE, NULL,
     "(?<!Allocate: )no space left|disk-limit exc?eeded|\\bENOSPC\\b|(?:errno|os "
     "error)\\W{0,3}28\\b|(?-i:StorageFull|OutOfDiskError|"
     "SQLITE_FULL)|" SAYS_ENOSPC},
    {ROLE_CAUSE, STATUS_OUT_OF_STORAGE, NULL,
     "\\b(?:dis[kc]|file ?system|partition|volume|scratch)(?: space)? (?:is |was |may be |probably "
     ")?full\\b|"
     "\\bfull dis[kc]\\b|(?:out of|not enough|insufficient|n[o']t have enough|lack of) (?:free "
     "|available )?"
     "(?:dis[kc]|storage(?= space| on)|scratch|temporary (?:disk )?space|inodes|space "
     "(?:on|in|left|available))|"
     "not enough free space|don't have enough free space|storage exhausted|"
     "PytorchStreamWriter failed writing|Erroneous write\\. Write|No more space on"},
};

const struct rule_family rules_storage = {rules, ARRAY_LEN(rules)};
