/* number: the ways in which a table's cell may write a number. */
#pragma once

#include "base/str.h"

enum number_style {
    STYLE_TEXT,
    STYLE_TEXT_WITH_COMMA, /* 1,2,3 */
    STYLE_WHOLE,
    STYLE_COMMA,          /* 1,5 and 1.234,5 */
    STYLE_POINT,          /* 1.5 */
    STYLE_COMMA_OR_GROUP, /* 1,234 */
    STYLE_POINT_OR_GROUP, /* 1.234 */
    STYLE_COUNT,
};

enum number_style number_style(const char *cell);
/* Whether the cell is a number, with a decimal point or comma. */
bool number_is(const char *cell);
/* Rewrites 1,5 and 1.234,5 as 1.5 and 1234.5. */
void number_rewrite_with_point(char *cell);
