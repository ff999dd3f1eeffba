/* document: a YAML file as a tree of texts, lists and mappings. The only module that knows libyaml.
 *
 * Every scalar stays the text that was written: 007, 1e5 and `no` are not numbers or booleans
 * until a key says so. Aliases and << are resolved, and a repeated key is refused. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

enum {
    DOCUMENT_MAX_BYTES = 4 << 20,
    DOCUMENT_MAX_DEPTH = 16,
    DOCUMENT_MAX_KEYS = 1000,    /* in one mapping */
    DOCUMENT_MAX_NODES = 500000, /* with every alias expanded; each 16 bytes of text count as 1 */
};

enum node_kind { NODE_NULL, NODE_TEXT, NODE_LIST, NODE_MAP };

struct node {
    enum node_kind kind;
    const char *text; /* of NODE_TEXT, and of NODE_NULL as it was spelled */
    struct node_member {
        const struct node *key; /* NULL in a list */
        const struct node *value;
    } * members;
    size_t count;
    const struct document *document;
    uint32_t line, column; /* from 1 */
    uint32_t weight;       /* towards DOCUMENT_MAX_NODES */
    bool braces;           /* written as {...} or [...] */
};

/* Nodes point back at it, so it cannot be moved. */
struct document {
    const struct node *root; /* NODE_NULL for an empty file */
    char *path;
    struct strbuf text;
    struct arena arena;
};

/* Fills a zeroed document, which the caller frees in either case. */
bool document_read(struct document *document, const char *path, struct error *err);
void document_free(struct document *document);

const struct node *node_get(const struct node *map, const char *key); /* or NULL */
char *node_place(const struct node *node);                            /* "snug.yaml:7:10"; owned */
/* Points an error at the node, with its line and a caret. */
void node_blame(const struct node *node, struct error *err);
#define node_refuse(node, err, ...) (node_blame(node, err), error_set(err, __VA_ARGS__))

/* Refuses a node of another kind; an empty value passes for a list or mapping. `what` is its
 * name in the message, such as its key. */
bool node_expect(const struct node *node, enum node_kind kind, const char *what, struct error *err);
/* Refuses a key, with the nearest of those that are known, or else `otherwise`. Yields false. */
bool node_refuse_key(const struct node *key, const struct strvec *known, const char *otherwise,
                     struct error *err);
/* Refuses any key of the mapping that is not among "a|b|c". */
bool node_check_keys(const struct node *map, const char *keys, struct error *err);

/* Appends text as a scalar that any YAML reader takes for that text. */
void document_add_text(struct strbuf *out, const char *text);
