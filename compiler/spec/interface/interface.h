/* A kernel as the host sees it: annotations, arguments and decorators. */
#ifndef TILE_SPEC_INTERFACE_INTERFACE_H
#define TILE_SPEC_INTERFACE_INTERFACE_H

#include "compiler/spec/flow/flow.h"

/* Constant, Array and their kin; NULL for any other name. */
const struct value *find_annotation(struct spec *s, const char *name);
void suggest_annotations(struct suggestion *suggestion);
const struct value *subscript_annotation(struct spec *s, const struct annotation *generic, const struct value *index);
/* `a | b`, where one is None. */
const struct value *optional_annotation(struct spec *s, const struct value *a, const struct value *b);
/* What a parameter of a kernel or an extern def accepts. */
const struct annotation *parameter_annotation(struct spec *s, const struct module *module,
                                              const struct ast_parameter *parameter);
/* The same for a kernel or a host function that a host function calls. */
const struct annotation *callee_annotation(struct spec *s, const struct function *callee, int parameter);
/* An array's element type as the annotation names it; NULL if it does not accept the array. */
const struct element_type *accepted_element(struct spec *s, const struct annotation *annotation,
                                            const struct element_type *element, int rank);

const struct value *call_extern(struct spec *s, const struct function *function, const struct input *inputs);

/* Enters the entry's frame, and sets as many of its parameters as the signature has. */
void bind_signature(struct spec *s, const struct signature *signature);
/* `source` is the expression that gave `value`. Run-time scalars are added to `yields`, and refused without it. */
struct argument to_argument(struct spec *s, const struct value *value, const char *source, struct tile_list *yields);
/* The spelling of a function or an enum member that does not depend on how it was reached; NULL if there is none. */
const char *canonical_text(struct spec *s, const struct value *value);
/* Has to_argument spell such a value as `text`, if it has no better spelling. */
void name_constant(struct spec *s, const struct value *value, const char *text);
/* What the host holds a scalar argument in. */
enum dtype host_dtype(const struct spec *s, enum dtype dtype);
const char *source_text(struct spec *s, const struct expr *expr);

/* The arguments of the entry's decorator of that name; NULL if it has none. */
const struct ast_arguments *find_decorator(struct spec *s, const char *name);
void check_kernel_decorators(struct spec *s);
/* The host function that @backward names, or NULL. Any other decorator is an error. */
const struct decl *find_backward(struct spec *s, const struct decl *host);
bool is_hint(const char *name);
void check_def_decorators(struct spec *s, const struct ast_function *def, bool is_method);
bool has_decorator(const struct ast_function *def, const char *name);
/* Those that `overrides` leaves at zero come from the decorator. */
struct ir_hints kernel_hints(struct spec *s, struct ir_hints overrides);
void reflect_tunables(struct spec *s, struct spec_kernel *kernel);

#endif
