/* streams: an attempt's output and result, from its journal or its files. */
#pragma once

#include "store/ledger.h"

/* Hands a stream of an attempt to `sink`, in pieces; a running attempt's as far as it is in its
 * file. If the sink returns false, so does this, without setting err. */
typedef bool stream_sink(void *context, const char *bytes, size_t length);
bool streams_read(struct ledger *ledger, const struct history *history,
                  const struct attempt *attempt, enum stream_kind which, stream_sink *sink,
                  void *context, struct error *err);
/* The same from that many bytes into the stream. */
bool streams_read_from(struct ledger *ledger, const struct history *history,
                       const struct attempt *attempt, enum stream_kind which, int64_t offset,
                       stream_sink *sink, void *context, struct error *err);
/* Appends the stream, or only its last limit_bytes if it is longer. */
bool streams_tail(struct ledger *ledger, const struct history *history,
                  const struct attempt *attempt, enum stream_kind which, size_t limit_bytes,
                  struct strbuf *out, struct error *err);
