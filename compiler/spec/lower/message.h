/* What a kernel tells the host: the side of compiler/spec/report.h that writes records. */
#ifndef TILE_SPEC_LOWER_MESSAGE_H
#define TILE_SPEC_LOWER_MESSAGE_H

#include "compiler/spec/flow/flow.h"

/* Start with `{ .text.arena = s->arena }`. */
#define REPR_FORMAT "!r" /* of the field that repr() makes */

struct message {
    struct text text;
    struct tile_list fields;
};

void message_add_text(struct message *message, const char *text);
/* `conversion` is printf's, without the percent sign or a length. */
void message_add_field(struct spec *s, struct message *message, struct ir_value *tile, const char *conversion);
/* As print shows it. */
void message_add_value(struct spec *s, struct message *message, const struct value *value);
/* A string, or an f-string with its fields spelt out. */
const char *constant_text(struct spec *s, const struct value *value);

void emit_print(struct spec *s, const struct message *message);
/* Ends the block with `message`, whose fields are scalars, if any element of `failed` holds. */
void emit_failure(struct spec *s, struct ir_value *failed, const struct message *message);
/* `text` is None or what print would take. */
void emit_assert(struct spec *s, const struct value *condition, const struct value *text);
void emit_assert_statement(struct spec *s, const struct value *condition, const struct stmt *statement);
/* Where `when` holds, ends the block without a word if a failure has been reported. */
void halt_if_others_failed(struct spec *s, struct ir_value *when);
/* Whether a check could be made here; and whether --checked is on too. */
bool can_check(const struct spec *s);
bool is_checking(const struct spec *s);
/* The element of `tile` at the first position where `failed`, of the same shape, holds. */
struct ir_value *first_offender(struct spec *s, struct ir_value *failed, struct ir_value *tile);

#endif
