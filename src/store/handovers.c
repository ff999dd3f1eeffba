#include "store/handovers.h"

#include "store/private_files.h"

bool handovers_read(const struct rundir *rundir, uint32_t run_number, uint32_t number,
                    struct strvec *flags)
{
    size_t before = flags->count;
    AUTO(str_free) char *suffix = str_printf("handover.%u", number);
    private_file_read_words(rundir, run_number, suffix, flags);
    return flags->count > before;
}

uint32_t handovers_add(const struct rundir *rundir, uint32_t run_number, const struct strvec *flags,
                       struct error *err)
{
    AUTO(strvec_free) struct strvec earlier = {0};
    uint32_t number = 1;
    while (handovers_read(rundir, run_number, number, &earlier))
        number++;
    AUTO(strbuf_free) struct strbuf bytes = {0};
    for (size_t i = 0; i < flags->count; i++)
        strbuf_add(&bytes, flags->items[i], strlen(flags->items[i]) + 1);
    AUTO(str_free) char *name = str_printf("%u.handover.%u", run_number, number);
    return private_file_write(rundir, name, bytes.data, bytes.length, false, err) ? number : 0;
}
