#include "settings/rules_file.h"

#include "settings/document.h"
#include "settings/value.h"

#define EXAMPLE "rules: [{match: 'SCF did not converge', status: error}]"

static bool read_status(const struct node *node, enum status *status, struct error *err)
{
    AUTO(strbuf_free) struct strbuf names = {0};
    for (int i = 0; i < STATUS_COUNT; i++)
        strbuf_printf(&names, "%s%s", i ? "|" : "", status_name((enum status)i));
    int index = 0;
    if (!value_read_choice(names.data, node->text, &index, err)) {
        node_blame(node, err);
        return false;
    }
    *status = (enum status)index;
    return true;
}

static bool read_rule(const struct node *map, struct log_rule *rule, struct error *err)
{
    if (!node_expect(map, NODE_MAP, "a rule", err) ||
        !node_check_keys(map, "match|status|detail", err))
        return false;
    const struct node *match = node_get(map, "match"), *status = node_get(map, "status"),
                      *detail = node_get(map, "detail");
    if (!match || !status) {
        error_hint(err, "every rule has both: " EXAMPLE);
        return node_refuse(map, err, "a rule has no '%s'", match ? "status" : "match");
    }
    for (size_t i = 0; i < map->count; i++)
        if (!node_expect(map->members[i].value, NODE_TEXT, map->members[i].key->text, err))
            return false;
    rule->match = str_dup(match->text);
    rule->where = node_place(match);
    rule->detail = str_dup(detail ? detail->text : NULL);
    return read_status(status, &rule->status, err);
}

bool rules_file_read(const char *path, struct log_rules *rules, struct error *err)
{
    AUTO(document_free) struct document document = {0};
    if (!path)
        return true;
    if (!document_read(&document, path, err))
        return false;
    const struct node *list = document.root;
    if (list->kind == NODE_MAP) {
        if (!node_check_keys(list, "rules", err))
            return false;
        list = node_get(list, "rules");
    }
    if (list && !node_expect(list, NODE_LIST, "rules", err))
        return false;
    for (size_t i = 0; list && i < list->count; i++)
        if (!read_rule(list->members[i].value, ARRAY_PUSH(rules->items, rules->count), err))
            return false;
    return true;
}
