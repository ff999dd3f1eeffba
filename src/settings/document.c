#include "settings/document.h"

#include <errno.h>
#include <yaml.h>

#include "base/decode.h"
#include "base/map.h"
#include "os/file.h"

#define QUOTE_IT "needs quotes around it"

struct yaml_reader {
    yaml_parser_t parser;
    yaml_event_t event; /* the current one */
    struct document *document;
    struct map anchors; /* to positions in `anchored` */
    const struct node **anchored;
    size_t anchored_count;
    uint64_t weight;
    yaml_mark_t brace; /* of the latest { or [ that began a value */
    char brace_kind;
    struct error *err;
};

/* The members of a list or mapping that is being read. */
struct gathered {
    struct node_member *members;
    size_t count;
    struct map keys;
};

static void gathered_free(struct gathered *gathered)
{
    free(gathered->members);
    map_free(&gathered->keys);
}

static struct node node_at(const struct yaml_reader *r, yaml_mark_t mark)
{
    return (struct node){.document = r->document,
                         .text = "",
                         .line = (uint32_t)mark.line + 1,
                         .column = (uint32_t)mark.column + 1};
}

static yaml_mark_t mark_of_offset(const struct strbuf *text, size_t offset)
{
    yaml_mark_t mark = {0};
    for (size_t i = 0; i < offset && i < text->length; i++) {
        mark.line += text->data[i] == '\n';
        mark.column = text->data[i] == '\n' ? 0 : mark.column + ((text->data[i] & 0xc0) != 0x80);
    }
    return mark;
}

static const char *syntax_hint(const struct yaml_reader *r, const char *problem,
                               const char *context)
{
    static const struct {
        const char *fragment, *hint;
    } hints[] = {
        {"tab character", "indent with spaces, not tabs"},
        {"cannot start any token", "indent with spaces, not tabs; a value that starts with @, % "
                                   "or ` " QUOTE_IT},
        {"alias", "a value that starts with * " QUOTE_IT ", as in \"*.cif\""},
        {"mapping values are not allowed",
         "check the indentation; a value that holds ': ' " QUOTE_IT},
        {"unknown escape", "in double quotes a backslash is an escape: use single quotes"},
        {"quoted scalar", "a quote is never closed"},
        {"flow", "check the commas and brackets; inside {...} or [...], a value that holds "
                 "{ } [ ] or a comma " QUOTE_IT},
        {"block", "check the indentation; a value that starts with a quote must end with it"},
        {"simple key", "a key needs a colon and a space after it"},
    };
    for (size_t i = 0; i < ARRAY_LEN(hints); i++)
        if (strstr(problem, hints[i].fragment) || strstr(context, hints[i].fragment))
            return hints[i].hint;
    return r->parser.error == YAML_READER_ERROR ? "save the file as plain text, in UTF-8" : NULL;
}

static bool refuse_syntax(struct yaml_reader *r)
{
    const yaml_parser_t *parser = &r->parser;
    const char *problem = parser->problem ? parser->problem : "it cannot be read";
    const char *context = parser->context ? parser->context : "";
    yaml_mark_t mark = parser->problem_mark;
    if (parser->error == YAML_READER_ERROR)
        mark = mark_of_offset(&r->document->text, parser->problem_offset);
    else if (strstr(context, "quoted scalar") || strstr(context, "simple key"))
        mark = parser->context_mark;
    const char *hint = syntax_hint(r, problem, context);
    if (r->brace_kind && r->brace.line == mark.line && strstr(context, "block")) {
        mark = r->brace;
        error_hint(r->err, "a value that starts with %c " QUOTE_IT ", as in %s", r->brace_kind,
                   r->brace_kind == '{' ? "\"{out}/result.txt\"" : "\"[ab]*.txt\"");
    } else if (hint) {
        error_hint(r->err, "%s", hint);
    }
    struct node place = node_at(r, mark);
    return node_refuse(&place, r->err, "this is not valid YAML: %s", problem);
}

static bool advance(struct yaml_reader *r)
{
    yaml_event_delete(&r->event);
    return yaml_parser_parse(&r->parser, &r->event) || refuse_syntax(r);
}

static bool add_weight(struct yaml_reader *r, const struct node *place, uint64_t weight)
{
    r->weight += weight;
    if (r->weight <= DOCUMENT_MAX_NODES)
        return true;
    error_hint(r->err, "put long lists of inputs in a file of their own, for 'list' or 'table'");
    return node_refuse(place, r->err, "the file holds over %d values, with its aliases expanded",
                       DOCUMENT_MAX_NODES);
}

static int open_parentheses(const char *text)
{
    int open = 0;
    for (; *text; text++)
        open += (*text == '(') - (*text == ')');
    return open;
}

static bool read_scalar(struct yaml_reader *r, struct node *node, bool in_braces)
{
    const char *text = (const char *)r->event.data.scalar.value;
    size_t length = r->event.data.scalar.length;
    yaml_scalar_style_t style = r->event.data.scalar.style;
    if (memchr(text, '\0', length))
        return node_refuse(node, r->err, "a value cannot hold a NUL byte");
    if (style == YAML_LITERAL_SCALAR_STYLE || style == YAML_FOLDED_SCALAR_STYLE)
        while (length && text[length - 1] == '\n')
            length--;
    node->text = arena_ndup(&r->document->arena, text, length);
    bool bare = style == YAML_PLAIN_SCALAR_STYLE && !r->event.data.scalar.tag;
    bool null = !length || str_equal(text, "~") || str_equal(text, "null");
    node->kind = bare && null ? NODE_NULL : NODE_TEXT;
    if (bare && in_braces && open_parentheses(text) > 0) {
        error_hint(r->err, "inside {...} or [...], a value that holds a comma " QUOTE_IT);
        return node_refuse(node, r->err, "'%s' is cut short", node->text);
    }
    return add_weight(r, node, length / 16);
}

static const struct node *read_node(struct yaml_reader *r, int depth, bool in_braces);

static bool add_member(struct yaml_reader *r, struct gathered *map, struct node_member member)
{
    if (map->count == DOCUMENT_MAX_KEYS)
        return node_refuse(member.key, r->err, "a mapping has over %d keys", DOCUMENT_MAX_KEYS);
    uint32_t first = map_add(&map->keys, member.key->text, (uint32_t)map->count);
    if (first == map->count) {
        *ARRAY_PUSH(map->members, map->count) = member;
        return true;
    }
    error_hint(r->err, "it is also on line %u: keep one", map->members[first].key->line);
    return node_refuse(member.key, r->err, "the key '%s' is repeated", member.key->text);
}

/* Takes from `source`, a mapping or a list of them, the keys that the mapping lacks. */
static bool merge_into(struct yaml_reader *r, struct gathered *map, const struct node *source)
{
    if (source->kind != NODE_LIST && !node_expect(source, NODE_MAP, "<<", r->err))
        return false;
    for (size_t i = 0; i < source->count; i++) {
        struct node_member member = source->members[i];
        if (source->kind == NODE_LIST && !merge_into(r, map, member.value))
            return false;
        if (source->kind == NODE_MAP && map_get(&map->keys, member.key->text) == MAP_MISSING &&
            !add_member(r, map, member))
            return false;
    }
    return true;
}

static bool read_members(struct yaml_reader *r, const struct node *node, int depth,
                         struct gathered *all)
{
    const struct node *merged = NULL;
    while (advance(r)) {
        if (r->event.type == YAML_SEQUENCE_END_EVENT || r->event.type == YAML_MAPPING_END_EVENT)
            return !merged || merge_into(r, all, merged);
        const struct node *first = read_node(r, depth + 1, node->braces), *value = NULL;
        if (!first)
            return false;
        if (node->kind == NODE_LIST) {
            ARRAY_PUSH(all->members, all->count)->value = first;
            continue;
        }
        if (first->kind == NODE_LIST || first->kind == NODE_MAP) {
            error_hint(r->err, "a value that starts with { " QUOTE_IT);
            return node_refuse(first, r->err, "a key must be one word");
        }
        if (!advance(r) || !(value = read_node(r, depth + 1, node->braces)))
            return false;
        if (str_equal(first->text, "<<") && !merged)
            merged = value;
        else if (!add_member(r, all, (struct node_member){first, value}))
            return false;
    }
    return false;
}

static bool read_collection(struct yaml_reader *r, struct node *node, int depth, bool in_braces)
{
    bool is_map = r->event.type == YAML_MAPPING_START_EVENT;
    node->kind = is_map ? NODE_MAP : NODE_LIST;
    node->braces = is_map ? r->event.data.mapping_start.style == YAML_FLOW_MAPPING_STYLE
                          : r->event.data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
    if (depth >= DOCUMENT_MAX_DEPTH)
        return node_refuse(node, r->err, "the file is nested over %d deep", DOCUMENT_MAX_DEPTH);
    if (node->braces && !in_braces) {
        r->brace = r->event.start_mark;
        r->brace_kind = is_map ? '{' : '[';
    }
    AUTO(gathered_free) struct gathered all = {0};
    if (!read_members(r, node, depth, &all))
        return false;
    node->count = all.count;
    node->members = arena_alloc(&r->document->arena, (all.count + 1) * sizeof *all.members);
    for (size_t i = 0; i < all.count; i++)
        node->members[i] = all.members[i];
    return true;
}

/* An anchor counts only once its node is whole, so that none can hold itself. */
static const struct node *read_alias(struct yaml_reader *r)
{
    const char *name = (const char *)r->event.data.alias.anchor;
    struct node place = node_at(r, r->event.start_mark);
    uint32_t index = map_get(&r->anchors, name);
    if (index != MAP_MISSING)
        return add_weight(r, &place, r->anchored[index]->weight) ? r->anchored[index] : NULL;
    error_hint(r->err, "put &%s on an earlier value; a glob that starts with * " QUOTE_IT, name);
    (void)node_refuse(&place, r->err, "the alias '*%s' refers to nothing before it", name);
    return NULL;
}

static void set_anchor(struct yaml_reader *r, const char *name, const struct node *node)
{
    uint32_t index = map_add(&r->anchors, name, (uint32_t)r->anchored_count);
    if (index == r->anchored_count)
        (void)ARRAY_PUSH(r->anchored, r->anchored_count);
    r->anchored[index] = node;
}

/* Refuses a tag such as !Ref, or the ! that begins a shell command, which YAML would silently drop.
 * */
static bool check_tag(struct yaml_reader *r, const struct node *node, const yaml_char_t *tag)
{
    if (!tag || str_starts((const char *)tag, "tag:yaml.org,2002:"))
        return true;
    error_hint(r->err, "a value that starts with ! " QUOTE_IT);
    return node_refuse(node, r->err, "snug does not support the YAML tag '%s'", (const char *)tag);
}

static const struct node *read_node(struct yaml_reader *r, int depth, bool in_braces)
{
    if (r->event.type == YAML_ALIAS_EVENT)
        return read_alias(r);
    struct node *node = arena_alloc(&r->document->arena, sizeof *node);
    *node = node_at(r, r->event.start_mark);
    /* The three kinds of event begin alike, with an anchor and a tag. */
    char *anchor = arena_dup(&r->document->arena, (const char *)r->event.data.scalar.anchor);
    uint64_t weight_before = r->weight;
    if (!check_tag(r, node, r->event.data.scalar.tag) || !add_weight(r, node, 1))
        return NULL;
    if (r->event.type == YAML_SCALAR_EVENT ? !read_scalar(r, node, in_braces)
                                           : !read_collection(r, node, depth, in_braces))
        return NULL;
    node->weight = (uint32_t)(r->weight - weight_before);
    if (anchor)
        set_anchor(r, anchor, node);
    return node;
}

static bool read_stream(struct yaml_reader *r)
{
    struct node *nothing = arena_alloc(&r->document->arena, sizeof *nothing);
    *nothing = node_at(r, (yaml_mark_t){0});
    r->document->root = nothing;
    while (advance(r)) {
        if (r->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (r->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        const struct node *root = advance(r) ? read_node(r, 0, false) : NULL;
        if (!root)
            return false;
        if (root->kind != NODE_NULL && r->document->root != nothing) {
            error_hint(r->err, "remove the --- before it, and join the two");
            return node_refuse(root, r->err, "the file holds a second YAML document");
        }
        if (root->kind != NODE_NULL)
            r->document->root = root;
    }
    return false;
}

static bool parse_text(struct document *document, struct error *err)
{
    struct yaml_reader r = {.document = document, .err = err};
    if (!decode_to_utf8(&document->text, err)) {
        error_where(err, "%s", document->path);
        return false;
    }
    if (!yaml_parser_initialize(&r.parser))
        abort();
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)strbuf_text(&document->text),
                                 document->text.length);
    bool ok = read_stream(&r);
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
    map_free(&r.anchors);
    free(r.anchored);
    return ok;
}

bool document_read(struct document *document, const char *path, struct error *err)
{
    document->path = str_dup(path);
    if (file_read(path, &document->text, DOCUMENT_MAX_BYTES, err))
        return parse_text(document, err);
    if (err->code == EFBIG)
        return error_set(err, "'%s' is larger than %d MiB, the limit for a YAML file", path,
                         DOCUMENT_MAX_BYTES >> 20);
    return false;
}

void document_free(struct document *document)
{
    free(document->path);
    strbuf_free(&document->text);
    arena_free(&document->arena);
    *document = (struct document){0};
}
