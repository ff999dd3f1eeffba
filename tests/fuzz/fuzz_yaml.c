/* Any bytes, read as snug.yaml and as a site file. A site that loads must load again once written.
 */
#include "../unit/memory_file.h"
#include "settings/campaign_file.h"
#include "settings/site_file.h"

static bool load_site(const char *text, size_t length, struct site *site)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(document_free) struct document document = {0};
    AUTO(campaign_file_free) struct campaign_file file = {0};
    return document_read(&document, memory_file(text, length), &err) &&
           !campaign_file_read(&document, &file, &err) && site_file_parse(&document, site, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(site_free) struct site site = {0};
    AUTO(site_free) struct site back = {0};
    AUTO(strbuf_free) struct strbuf text = {0};
    if (!load_site((const char *)data, size, &site))
        return 0;
    site_file_write(&text, &site, NULL);
    if (!load_site(text.data, text.length, &back) || back.tier_count != site.tier_count)
        abort();
    return 0;
}
