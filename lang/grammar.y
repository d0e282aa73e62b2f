/* The grammar: LR(1), with no conflicts and no precedence declarations.
 * Chains are left-recursive, so that their length costs no stack. Errors unwind, and the arena owns every value. */

%require "3.6"
%expect 0
%define api.prefix {grammar_}
%define api.pure full
%define api.token.prefix {TOKEN_}
%define api.value.type union
%define api.location.type {struct span}
%define parse.error custom
%define lr.type canonical-lr /* so that an error knows exactly what could have come instead */
%define lr.default-reduction consistent
%locations
%param {struct parser *p}

%code requires {
#include "lang/parser.h"
}

%code {
#define YYLLOC_DEFAULT(result, parts, count)                                                                           \
    ((result) = (count) ? span_join(YYRHSLOC(parts, 1), YYRHSLOC(parts, count)) : span_after(YYRHSLOC(parts, 0)))
#define YYMALLOC(bytes) arena_alloc(p->arena, bytes, 1)
#define YYFREE(memory) ((void)(memory))
#define LINK(op, span, operand) ((struct ast_link){ op, span, operand })
#define NO_EXPRS ((struct expr_list){ 0 })
#define NO_STMTS ((struct stmt_list){ 0 })
#define NOWHERE ((struct span){ 0 })

static struct span span_after(struct span span)
{
    return (struct span){ span.source, span.end, span.end };
}

static int yylex(YYSTYPE *value, struct span *span, struct parser *p)
{
    (void)value;
    struct token token = next_token(p);
    *span = token.span;
    return token.kind;
}

/* Syntax errors go to yyreport_syntax_error, which leaves this one cause: the stack is full. */
static _Noreturn void yyerror(const struct span *span, struct parser *p, const char *message)
{
    (void)message;
    fail_too_deep(p, *span);
}
}

%token START_FILE START_EXPRESSION NEWLINE "the end of the line" INDENT "an indented block" DEDENT
%token NAME "a name" INTEGER FLOAT IMAGINARY STRING RESERVED AUGMENTED
%token AND AS ASSERT BREAK CONTINUE DEF "'def'" ELIF ELSE "'else'" FALSE FOR FROM IF IMPORT "'import'" IN "'in'"
%token IS LAMBDA NONE NOT OR PASS RAISE RETURN TRUE WHILE WITH YIELD
%token ENUM EXTERN HOST KERNEL "'kernel'" STRUCT
%token POW FLOORDIV SHL SHR LE GE EQ NE ARROW ELLIPSIS

%type <struct expr *> expressions expression optional_expression item choices lambda disjunction ors conjunction ands
%type <struct expr *> inversion nots comparison comparisons bit_or bit_xor bit_and shift sum term factor signed signs
%type <struct expr *> power powers primary atom subscripts subscript generator targets target
%type <struct expr *> annotation fallback returns
%type <struct expr_list> items subscript_list target_list filters assignees decorators
%type <enum ast_operator> comparator shifter adder multiplier sign
%type <struct ast_clause> clause
%type <struct ast_context> context bound_context
%type <struct ast_argument> argument
%type <struct ast_arguments> arguments argument_list
%type <struct ast_parameter> parameter lambda_parameter separator
%type <struct parameter_list> parameters parameter_list lambda_parameters lambda_parameter_list
%type <struct ast_function *> heading function definition
%type <struct span_list> strings
%type <struct span> alias
%type <struct stmt *> simple compound arms loop_heading with_heading contexts bound_contexts
%type <struct stmt_list> block statements line simples

%%

start: START_FILE declarations      { refuse_lists(p); }
     | START_EXPRESSION expressions { refuse_lists(p); p->expression = $2; }

/* Declarations */

declarations: %empty | declarations declaration

declaration: top_simples optional_semicolon NEWLINE
           | definition                   { declare_function(p, DECL_DEF, $1); }
           | KERNEL function              { declare_function(p, DECL_KERNEL, $2); }
           | decorators KERNEL function   { declare_function(p, DECL_KERNEL, function_decorate(p, $3, $1)); }
           | HOST DEF function            { declare_function(p, DECL_HOST, $3); }
           | decorators HOST DEF function { declare_function(p, DECL_HOST, function_decorate(p, $4, $1)); }
           | EXTERN DEF heading NEWLINE   { declare_function(p, DECL_EXTERN, $3); }
           | record_heading record_body   { check_record(p); }

top_simples: top_simple | top_simples ';' top_simple

top_simple: simple { declare_statement(p, $1); }
          | IMPORT modules
          | from imports
          | from '(' imports optional_comma ')'

modules: module | modules ',' module
module: path alias { declare_import(p, @1, NOWHERE, $2); }
from: FROM path IMPORT { p->import_path = @2; }
imports: imported | imports ',' imported
imported: name alias { declare_import(p, p->import_path, @1, $2); }
path: name | path '.' name
alias: %empty { $$ = NOWHERE; } | AS name { $$ = @2; }

record_heading: ENUM name ':'   { decl_new(p, DECL_ENUM, @2); }
              | STRUCT name ':' { decl_new(p, DECL_STRUCT, @2); }
record_body: member_line | NEWLINE INDENT record_items DEDENT
record_items: record_item | record_items record_item
record_item: member_line | definition { declare_method(p, $1); }
member_line: members optional_semicolon NEWLINE
members: member | members ';' member
member: name annotation fallback { declare_member(p, @1, $2, $3); } | strings | PASS

/* Functions */

decorators: '@' expression NEWLINE            { $$ = expr_list_add(p, NO_EXPRS, $2); }
          | decorators '@' expression NEWLINE { $$ = expr_list_add(p, $1, $3); }

definition: DEF function            { $$ = $2; }
          | decorators DEF function { $$ = function_decorate(p, $3, $1); }

function: heading ':' <int>{ $$ = p->loop_depth; p->loop_depth = 0; } block
          { p->loop_depth = $3; $$ = function_body($1, $4); }

heading: name '(' parameters ')' returns { $$ = function_new(p, span_string(p->arena, @1), @1, $3); $$->returns = $5; }
returns: %empty { $$ = NULL; } | ARROW expression { $$ = $2; }

parameters: %empty { $$ = (struct parameter_list){ 0 }; } | parameter_list optional_comma
parameter_list: parameter                    { $$ = parameter_list_add(p, (struct parameter_list){ 0 }, $1); }
              | parameter_list ',' parameter { $$ = parameter_list_add(p, $1, $3); }
parameter: name annotation fallback { $$ = parameter_new(p, @1, PASS_EITHER, $2, $3); }
         | '*' name annotation      { $$ = parameter_new(p, @2, PASS_VARIADIC, $3, NULL); }
         | POW name annotation      { $$ = parameter_new(p, @2, PASS_KEYWORDS, $3, NULL); }
         | separator
separator: '*' { $$ = (struct ast_parameter){ .span = @1, .passing = PASS_VARIADIC }; }
         | '/' { $$ = (struct ast_parameter){ .span = @1, .passing = PASS_POSITIONAL_ONLY }; }
annotation: %empty { $$ = NULL; } | ':' expression { $$ = $2; }
fallback: %empty { $$ = NULL; } | '=' expression { $$ = $2; }

lambda: LAMBDA lambda_parameters ':' expression { $$ = expr_lambda(p, @$, function_new(p, "<lambda>", @1, $2), $4); }
lambda_parameters: %empty { $$ = (struct parameter_list){ 0 }; } | lambda_parameter_list optional_comma
lambda_parameter_list: lambda_parameter { $$ = parameter_list_add(p, (struct parameter_list){ 0 }, $1); }
                     | lambda_parameter_list ',' lambda_parameter { $$ = parameter_list_add(p, $1, $3); }
lambda_parameter: name fallback { $$ = parameter_new(p, @1, PASS_EITHER, NULL, $2); }
                | '*' name      { $$ = parameter_new(p, @2, PASS_VARIADIC, NULL, NULL); }
                | POW name      { $$ = parameter_new(p, @2, PASS_KEYWORDS, NULL, NULL); }
                | separator

/* Statements */

block: line | NEWLINE INDENT statements DEDENT { $$ = $3; }

statements: line
          | compound            { $$ = stmt_list_add(p, NO_STMTS, $1); }
          | statements compound { $$ = stmt_list_add(p, $1, $2); }
          | statements line     { $$ = $1; for (int i = 0; i < $2.count; i++) $$ = stmt_list_add(p, $$, $2.items[i]); }

line: simples optional_semicolon NEWLINE
simples: simple             { $$ = stmt_list_add(p, NO_STMTS, $1); }
       | simples ';' simple { $$ = stmt_list_add(p, $1, $3); }

simple: expressions                           { $$ = stmt_value(p, STMT_EXPR, @$, $1); }
      | assignees expressions                 { $$ = stmt_assign(p, @$, $1, $2); }
      | expressions AUGMENTED expressions     { $$ = stmt_augmented(p, @$, $1, @2, $3); }
      | name ':' expression                   { $$ = stmt_new(p, STMT_PASS, @$); }
      | name ':' expression '=' expressions
        { $$ = stmt_assign(p, @$, expr_list_add(p, NO_EXPRS, expr_name(p, @1)), $5); }
      | PASS                                  { $$ = stmt_new(p, STMT_PASS, @$); }
      | BREAK                                 { $$ = stmt_jump(p, STMT_BREAK, @$); }
      | CONTINUE                              { $$ = stmt_jump(p, STMT_CONTINUE, @$); }
      | RETURN                                { $$ = stmt_value(p, STMT_RETURN, @$, NULL); }
      | RETURN expressions                    { $$ = stmt_value(p, STMT_RETURN, @$, $2); }
      | YIELD                                 { $$ = stmt_value(p, STMT_YIELD, @$, NULL); }
      | YIELD expressions                     { $$ = stmt_value(p, STMT_YIELD, @$, $2); }
      | RAISE optional_expression             { $$ = stmt_raise(p, @1, $2); }
      | ASSERT expression                     { $$ = stmt_assert(p, @$, $2, NULL); }
      | ASSERT expression ',' expression      { $$ = stmt_assert(p, @$, $2, $4); }

assignees: expressions '='           { $$ = expr_list_add(p, NO_EXPRS, check_target(p, $1)); }
         | assignees expressions '=' { $$ = expr_list_add(p, $1, check_target(p, $2)); }

compound: arms
        | arms ELSE ':' block { $$ = $1; $$->branch.otherwise = $4; }
        | loop_heading block  { $$ = $1; $$->loop.body = $2; p->loop_depth--; }
        | with_heading block  { $$ = $1; $$->with.body = $2; }
        | definition          { $$ = stmt_new(p, STMT_DEF, $1->span); $$->function = $1; }

arms: IF expression ':' block        { $$ = stmt_arm(p, stmt_new(p, STMT_IF, span_join(@1, @2)), $2, $4); }
    | arms ELIF expression ':' block { $$ = stmt_arm(p, $1, $3, $5); }

loop_heading: WHILE expression ':'           { $$ = stmt_loop(p, @$, NULL, $2); p->loop_depth++; }
            | FOR targets IN expressions ':' { $$ = stmt_loop(p, @$, $2, $4); p->loop_depth++; }

with_heading: WITH contexts ':'                              { $$ = $2; $$->span = @$; }
            | WITH '(' bound_contexts optional_comma ')' ':' { $$ = $3; $$->span = @$; }
contexts: context              { $$ = stmt_context(p, stmt_with(p, NO_EXPRS), $1); }
        | contexts ',' context { $$ = stmt_context(p, $1, $3); }
/* Until the first `as`, these read as a tuple. */
bound_contexts: bound_context              { $$ = stmt_context(p, stmt_with(p, NO_EXPRS), $1); }
              | item ',' bound_context     { $$ = stmt_context(p, stmt_with(p, expr_list_add(p, NO_EXPRS, $1)), $3); }
              | items ',' bound_context    { $$ = stmt_context(p, stmt_with(p, $1), $3); }
              | bound_contexts ',' context { $$ = stmt_context(p, $1, $3); }
context: bound_context | expression { $$ = (struct ast_context){ $1, NULL }; }
bound_context: expression AS bit_or { $$ = (struct ast_context){ $1, check_target(p, $3) }; }

targets: target                     { $$ = check_target(p, expr_unstarred(p, $1)); }
       | target ','                 { $$ = check_target(p, expr_tuple(p, @$, expr_list_add(p, NO_EXPRS, $1))); }
       | target_list optional_comma { $$ = check_target(p, expr_tuple(p, @$, $1)); }
target_list: target ',' target      { $$ = expr_list_add(p, expr_list_add(p, NO_EXPRS, $1), $3); }
           | target_list ',' target { $$ = expr_list_add(p, $1, $3); }
target: bit_or | '*' bit_or { $$ = expr_starred(p, @$, $2); }

/* Expressions, from the loosest binding to the tightest */

expressions: item                 { $$ = expr_unstarred(p, $1); }
           | item ','             { $$ = expr_tuple(p, @$, expr_list_add(p, NO_EXPRS, $1)); }
           | items optional_comma { $$ = expr_tuple(p, @$, $1); }
items: item ',' item  { $$ = expr_list_add(p, expr_list_add(p, NO_EXPRS, $1), $3); }
     | items ',' item { $$ = expr_list_add(p, $1, $3); }
item: expression | '*' bit_or { $$ = expr_starred(p, @$, $2); }

optional_expression: %empty { $$ = NULL; } | expression

expression: disjunction
          | lambda
          | choices disjunction { $$ = expr_otherwise(p, $1, @$, $2); }
          | choices lambda      { $$ = expr_otherwise(p, $1, @$, $2); }
choices: disjunction IF disjunction ELSE         { $$ = expr_choice(p, expr_new(p, EXPR_CONDITIONAL, @$), $3, $1); }
       | choices disjunction IF disjunction ELSE { $$ = expr_choice(p, $1, $4, $2); }

disjunction: conjunction | ors
ors: conjunction OR conjunction { $$ = expr_chain(p, EXPR_LOGICAL, @$, $1, LINK(AST_OR, @2, $3)); }
   | ors OR conjunction         { $$ = expr_link(p, $1, @$, LINK(AST_OR, @2, $3)); }

conjunction: inversion | ands
ands: inversion AND inversion { $$ = expr_chain(p, EXPR_LOGICAL, @$, $1, LINK(AST_AND, @2, $3)); }
    | ands AND inversion      { $$ = expr_link(p, $1, @$, LINK(AST_AND, @2, $3)); }

inversion: comparison | nots comparison { $$ = expr_prefixed(p, $1, @$, $2); }
nots: NOT      { $$ = expr_chain(p, EXPR_UNARY, @$, NULL, LINK(AST_NOT, @1, NULL)); }
    | nots NOT { $$ = expr_link(p, $1, @$, LINK(AST_NOT, @2, NULL)); }

comparison: bit_or | comparisons
comparisons: bit_or comparator bit_or      { $$ = expr_chain(p, EXPR_COMPARE, @$, $1, LINK($2, @2, $3)); }
           | comparisons comparator bit_or { $$ = expr_link(p, $1, @$, LINK($2, @2, $3)); }
comparator: '<' { $$ = AST_LT; } | LE { $$ = AST_LE; } | '>' { $$ = AST_GT; } | GE { $$ = AST_GE; }
          | EQ { $$ = AST_EQ; } | NE { $$ = AST_NE; }
          | IS { $$ = AST_IS; } | IS NOT { $$ = AST_IS_NOT; } | IN { $$ = AST_IN; } | NOT IN { $$ = AST_NOT_IN; }

bit_or: bit_xor | bit_or '|' bit_xor  { $$ = expr_binary(p, @$, $1, LINK(AST_BITOR, @2, $3)); }
bit_xor: bit_and | bit_xor '^' bit_and { $$ = expr_binary(p, @$, $1, LINK(AST_BITXOR, @2, $3)); }
bit_and: shift | bit_and '&' shift    { $$ = expr_binary(p, @$, $1, LINK(AST_BITAND, @2, $3)); }
shift: sum | shift shifter sum        { $$ = expr_binary(p, @$, $1, LINK($2, @2, $3)); }
sum: term | sum adder term            { $$ = expr_binary(p, @$, $1, LINK($2, @2, $3)); }
term: factor | term multiplier factor { $$ = expr_binary(p, @$, $1, LINK($2, @2, $3)); }
shifter: SHL { $$ = AST_SHL; } | SHR { $$ = AST_SHR; }
adder: '+' { $$ = AST_ADD; } | '-' { $$ = AST_SUB; }
multiplier: '*' { $$ = AST_MUL; } | '@' { $$ = AST_MATMUL; } | '/' { $$ = AST_DIV; }
          | FLOORDIV { $$ = AST_FLOORDIV; } | '%' { $$ = AST_MOD; }

factor: power | signed
signed: signs power { $$ = expr_prefixed(p, $1, @$, $2); }
signs: sign       { $$ = expr_chain(p, EXPR_UNARY, @$, NULL, LINK($1, @1, NULL)); }
     | signs sign { $$ = expr_link(p, $1, @$, LINK($2, @2, NULL)); }
sign: '-' { $$ = AST_NEG; } | '+' { $$ = AST_POS; } | '~' { $$ = AST_INVERT; }

power: primary
     | powers
     | primary POW signed { $$ = expr_chain(p, EXPR_POWER, @$, $1, LINK(AST_POW, @2, $3)); }
     | powers POW signed  { $$ = expr_link(p, $1, @$, LINK(AST_POW, @2, $3)); }
powers: primary POW primary { $$ = expr_chain(p, EXPR_POWER, @$, $1, LINK(AST_POW, @2, $3)); }
      | powers POW primary  { $$ = expr_link(p, $1, @$, LINK(AST_POW, @2, $3)); }

primary: atom
       | primary '.' name           { $$ = expr_attribute(p, @$, $1, @3); }
       | primary '(' arguments ')'  { $$ = expr_call(p, @$, $1, $3); }
       | primary '[' subscripts ']' { $$ = expr_subscript(p, @$, $1, $3); }

arguments: %empty    { $$ = (struct ast_arguments){ 0 }; }
         | generator { $$ = argument_add(p, (struct ast_arguments){ 0 }, (struct ast_argument){ NULL, @1, $1 }); }
         | argument_list optional_comma
argument_list: argument                   { $$ = argument_add(p, (struct ast_arguments){ 0 }, $1); }
             | argument_list ',' argument { $$ = argument_add(p, $1, $3); }
argument: expression          { $$ = (struct ast_argument){ NULL, @$, $1 }; }
        | '*' expression      { $$ = (struct ast_argument){ NULL, @$, expr_starred(p, @$, $2) }; }
        | POW expression      { $$ = (struct ast_argument){ "**", @$, $2 }; }
        | name '=' expression { $$ = (struct ast_argument){ span_string(p->arena, @1), @$, $3 }; }

subscripts: subscript
            { $$ = $1->kind == EXPR_STARRED ? expr_tuple(p, @$, expr_list_add(p, NO_EXPRS, $1)) : $1; }
          | subscript ','                 { $$ = expr_tuple(p, @$, expr_list_add(p, NO_EXPRS, $1)); }
          | subscript_list optional_comma { $$ = expr_tuple(p, @$, $1); }
subscript_list: subscript ',' subscript      { $$ = expr_list_add(p, expr_list_add(p, NO_EXPRS, $1), $3); }
              | subscript_list ',' subscript { $$ = expr_list_add(p, $1, $3); }
subscript: item
         | optional_expression ':' optional_expression                         { $$ = expr_slice(p, @$, $1, $3, NULL); }
         | optional_expression ':' optional_expression ':' optional_expression { $$ = expr_slice(p, @$, $1, $3, $5); }

generator: expression clause { $$ = expr_clause(p, expr_generator(p, @1, $1), @$, $2); }
         | generator clause  { $$ = expr_clause(p, $1, @$, $2); }
clause: FOR targets IN disjunction filters { $$ = (struct ast_clause){ $2, $4, $5 }; }
filters: %empty { $$ = NO_EXPRS; } | filters IF disjunction { $$ = expr_list_add(p, $1, $3); }

atom: name                { $$ = expr_name(p, @1); }
    | INTEGER             { $$ = literal_integer(p, @1); }
    | FLOAT               { $$ = literal_float(p, @1, EXPR_FLOAT); }
    | IMAGINARY           { $$ = literal_float(p, @1, EXPR_IMAGINARY); }
    | strings             { $$ = literal_strings(p, @1, $1); }
    | TRUE                { $$ = expr_new(p, EXPR_BOOL, @1); $$->truth = true; }
    | FALSE               { $$ = expr_new(p, EXPR_BOOL, @1); }
    | NONE                { $$ = expr_new(p, EXPR_NONE, @1); }
    | ELLIPSIS            { $$ = expr_new(p, EXPR_ELLIPSIS, @1); }
    | '(' ')'             { $$ = expr_tuple(p, @$, NO_EXPRS); }
    | '(' expressions ')' { $$ = $2; if ($$->kind == EXPR_TUPLE) $$->span = @$; }
    | '(' generator ')'   { $$ = $2; }
    | '[' ']'                      { $$ = expr_bracketed(p, @$, NO_EXPRS); }
    | '[' item optional_comma ']'  { $$ = expr_bracketed(p, @$, expr_list_add(p, NO_EXPRS, $2)); }
    | '[' items optional_comma ']' { $$ = expr_bracketed(p, @$, $2); }

strings: STRING         { $$ = (struct span_list){ 0 }; ARENA_PUSH(p->arena, $$.items, $$.count, @1); }
       | strings STRING { $$ = $1; ARENA_PUSH(p->arena, $$.items, $$.count, @2); }

name: NAME | ENUM | EXTERN | HOST | KERNEL | STRUCT
optional_comma: %empty | ','
optional_semicolon: %empty | ';'

%%

static int yyreport_syntax_error(const yypcontext_t *context, struct parser *p)
{
    yysymbol_kind_t symbols[YYNTOKENS];
    const char *tokens[YYNTOKENS];
    int count = yypcontext_expected_tokens(context, symbols, YYNTOKENS);
    for (int i = 0; i < count; i++)
        tokens[i] = yysymbol_name(symbols[i]);
    fail_syntax(p, (struct expected){ tokens, count });
}
