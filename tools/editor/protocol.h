/* The Language Server Protocol's framing, positions and URIs. */
#ifndef TILE_TOOLS_EDITOR_PROTOCOL_H
#define TILE_TOOLS_EDITOR_PROTOCOL_H

#include "lang/source.h"

#include <jansson.h>

enum rpc_error {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_NOT_INITIALIZED = -32002,
};

/* From standard input; NULL at its end. One that is not JSON gets its error here, and is passed over. */
json_t *rpc_receive(void);
/* To standard output. Each takes the reference to `result` or `params`. A NULL `id` or `result` is null. */
void rpc_reply(json_t *id, json_t *result);
void rpc_refuse(json_t *id, enum rpc_error code, const char *message);
void rpc_notify(const char *method, json_t *params);

/* Characters are UTF-16 units. A position past the end of its line or of the text is that end. */
bool position_to_offset(json_t *position, const struct source *source, uint32_t *offset);
json_t *span_to_range(struct span span);

/* A URI of another scheme than `file` stands for itself. */
const char *uri_to_path(struct arena *arena, const char *uri);
const char *path_to_uri(struct arena *arena, const char *path);

#endif
