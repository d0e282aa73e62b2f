/* What the scanner, the grammar and their helpers share. Private to lang/. */
#ifndef TILE_LANG_PARSER_H
#define TILE_LANG_PARSER_H

#include "lang/ast.h"
#include "lang/diag.h"

enum parse_goal {
    PARSE_FILE,
    PARSE_EXPRESSION, /* line ends and indentation mean nothing */
};

struct token {
    int kind;
    struct span span;
};

/* A line's indentation, measured twice: an indentation is ambiguous unless both measures order it alike. */
struct indentation {
    uint32_t columns; /* with a tab stop at every eighth */
    uint32_t characters;
};

/* The state of the layer that turns line ends and indentation into tokens. */
struct token_stream {
    struct indentation levels[AST_MAX_NESTING + 1];
    struct token brackets[AST_MAX_NESTING];
    int level, bracket_count;
    int dedents;       /* still to be given */
    struct token held; /* read, but waiting behind an indent, dedents or a final line end */
    bool holding;
    bool inside_line;    /* a token of this logical line has been read */
    uint32_t line_start; /* of the current physical line */
    struct token first;  /* of the logical line */
    struct token previous, current;
};

struct parser {
    struct diag *diag;
    struct arena *arena;
    enum parse_goal goal;
    void *scanner;
    struct span lexeme; /* what the scanner matched last */
    struct token_stream stream;
    struct span import_path;    /* of the `from` being read */
    int loop_depth;             /* within the innermost function */
    struct expr_list bracketed; /* the tuples in square brackets, which must turn out to be targets */
    struct decl_list decls;     /* the result for a file; imports are as written, and unresolved */
    struct expr *expression;    /* the result for an expression */
};

/* parse.c */
const struct source *source_check(struct diag *diag, const char *name, const char *text, size_t length,
                                  bool in_library);
struct decl_list parse_file(struct diag *diag, const struct source *source);
struct expr *parse_span(struct diag *diag, struct span span);
const char *span_string(struct arena *arena, struct span span);

/* scanner.l */
void scanner_open(struct parser *p, struct span span);
/* Leaves the token's place in p->lexeme. */
int scanner_next(void *scanner);

/* indentation.c */
struct token next_token(struct parser *p);

/* syntax_error.c */
struct expected {
    const char *const *tokens; /* as the grammar names them */
    int count;
};

_Noreturn void fail_syntax(struct parser *p, struct expected expected);
_Noreturn void fail_too_deep(struct parser *p, struct span span);
_Noreturn void fail_top_level(struct parser *p, struct span span);
_Noreturn void fail_stray_character(struct parser *p);
void refuse_lists(struct parser *p);

/* number_literal.c */
struct expr *literal_integer(struct parser *p, struct span span);
struct expr *literal_float(struct parser *p, struct span span, enum expr_kind kind);

/* string_literal.c */
struct span_list {
    struct span *items;
    int count;
};

/* Adjacent string tokens, as one EXPR_STRING or EXPR_FSTRING. */
struct expr *literal_strings(struct parser *p, struct span span, struct span_list tokens);

/* expr.c */
struct expr *expr_new(struct parser *p, enum expr_kind kind, struct span span);
/* Accounts for the height of `child`, which may be NULL, and returns it. */
struct expr *expr_adopt(struct parser *p, struct expr *parent, struct expr *child);
struct expr *expr_name(struct parser *p, struct span span);
struct expr_list expr_list_add(struct parser *p, struct expr_list list, struct expr *item);
struct expr *expr_tuple(struct parser *p, struct span span, struct expr_list items);
struct expr *expr_bracketed(struct parser *p, struct span span, struct expr_list items);
struct expr *expr_starred(struct parser *p, struct span span, struct expr *value);
struct expr *expr_unstarred(struct parser *p, struct expr *value);
struct expr *expr_chain(struct parser *p, enum expr_kind kind, struct span span, struct expr *first,
                        struct ast_link link);
struct expr *expr_link(struct parser *p, struct expr *chain, struct span span, struct ast_link link);
struct expr *expr_binary(struct parser *p, struct span span, struct expr *left, struct ast_link link);
/* Completes a chain of prefix operators, which were linked as written. */
struct expr *expr_prefixed(struct parser *p, struct expr *chain, struct span span, struct expr *operand);
struct expr *expr_choice(struct parser *p, struct expr *conditional, struct expr *condition, struct expr *value);
struct expr *expr_otherwise(struct parser *p, struct expr *conditional, struct span span, struct expr *value);
struct ast_arguments argument_add(struct parser *p, struct ast_arguments list, struct ast_argument item);
struct expr *expr_call(struct parser *p, struct span span, struct expr *callee, struct ast_arguments arguments);
struct expr *expr_attribute(struct parser *p, struct span span, struct expr *object, struct span name);
struct expr *expr_subscript(struct parser *p, struct span span, struct expr *object, struct expr *index);
struct expr *expr_slice(struct parser *p, struct span span, struct expr *start, struct expr *stop, struct expr *step);
struct expr *expr_clause(struct parser *p, struct expr *generator, struct span span, struct ast_clause clause);
struct expr *expr_generator(struct parser *p, struct span span, struct expr *element);
struct expr *expr_lambda(struct parser *p, struct span span, struct ast_function *function, struct expr *body);

/* stmt.c */
struct stmt *stmt_new(struct parser *p, enum stmt_kind kind, struct span span);
struct stmt_list stmt_list_add(struct parser *p, struct stmt_list list, struct stmt *item);
struct stmt *stmt_value(struct parser *p, enum stmt_kind kind, struct span span, struct expr *value);
struct expr *check_target(struct parser *p, struct expr *target);
struct stmt *stmt_assign(struct parser *p, struct span span, struct expr_list targets, struct expr *value);
struct stmt *stmt_augmented(struct parser *p, struct span span, struct expr *target, struct span op,
                            struct expr *value);
struct stmt *stmt_assert(struct parser *p, struct span span, struct expr *condition, struct expr *message);
struct stmt *stmt_jump(struct parser *p, enum stmt_kind kind, struct span span);
struct stmt *stmt_arm(struct parser *p, struct stmt *branch, struct expr *condition, struct stmt_list body);
struct stmt *stmt_loop(struct parser *p, struct span span, struct expr *target, struct expr *subject);
struct stmt *stmt_with(struct parser *p, struct expr_list managers);
struct stmt *stmt_context(struct parser *p, struct stmt *with, struct ast_context context);
/* `exception` may be NULL. */
struct stmt *stmt_raise(struct parser *p, struct span keyword, struct expr *exception);

/* function.c */
/* Parameters as written: a bare `*` is a PASS_VARIADIC with no name, and `/` a PASS_POSITIONAL_ONLY with none. */
struct parameter_list {
    struct ast_parameter *items;
    int count;
};

struct parameter_list parameter_list_add(struct parser *p, struct parameter_list list, struct ast_parameter item);
struct ast_parameter parameter_new(struct parser *p, struct span name, enum ast_passing passing,
                                   struct expr *annotation, struct expr *fallback);
struct ast_function *function_new(struct parser *p, const char *name, struct span span, struct parameter_list written);
struct ast_function *function_body(struct ast_function *function, struct stmt_list body);
struct ast_function *function_decorate(struct parser *p, struct ast_function *function, struct expr_list decorators);

/* decl.c */
struct decl *decl_new(struct parser *p, enum decl_kind kind, struct span name);
void declare_function(struct parser *p, enum decl_kind kind, struct ast_function *function);
void declare_statement(struct parser *p, const struct stmt *stmt);
/* `member` and `alias` are zeroed when absent. */
void declare_import(struct parser *p, struct span path, struct span member, struct span alias);
/* These apply to the enum or struct declared last. */
void declare_member(struct parser *p, struct span name, struct expr *annotation, struct expr *value);
void declare_method(struct parser *p, struct ast_function *method);
void check_record(struct parser *p);

#endif
