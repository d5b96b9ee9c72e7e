#include "Syntax.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace llvm;
using namespace rnnc::language;

namespace {
class Parser {
public:
  explicit Parser(StringRef source) : tokens(tokenize(source)) {}
  std::vector<SourceStatement> parseFile();

private:
  const Token &peek(size_t ahead = 0) const {
    return tokens[std::min(position + ahead, tokens.size() - 1)];
  }
  StringRef take() { return tokens[position++].text; }
  bool accept(StringRef text);
  void expect(StringRef text);
  [[noreturn]] void expected(const Twine &what) const;
  void skipLineEnds();
  void deepen();

  template <typename Parse> auto parseList(Parse parseOne);
  std::vector<Expression> parseExpressions();
  std::vector<Expression> parseBracketed();
  Expression parseName();
  Expression parseIndexedName();
  Expression parseArgument();
  Expression parsePrimary();
  Expression parseUnary();
  Expression parseBinary(int level = 0);

  SourceStatement::Kind takeKeyword();
  Declaration parseDeclaration(SourceStatement::Kind kind);
  void parseCell(SourceStatement &cell);
  void parseLoop(SourceStatement &loop);
  SourceStatement parseStatement();
  std::vector<SourceStatement> parseStatements();

  std::vector<Token> tokens;
  size_t position = 0;
  int depth = 0;
};
} // namespace

bool Parser::accept(StringRef text) {
  if (peek().text != text)
    return false;
  ++position;
  return true;
}

void Parser::expected(const Twine &what) const {
  const Token &token = peek();
  refuseAt(token.text, "expected {0}, found {1}", what.str(),
           token.kind == Token::FileEnd   ? "the end of the file"
           : token.kind == Token::LineEnd ? "the end of the line"
                                          : "'" + token.text.str() + "'");
}

void Parser::expect(StringRef text) {
  if (!accept(text))
    expected("'" + text + "'");
}

void Parser::skipLineEnds() {
  while (peek().kind == Token::LineEnd)
    ++position;
}

void Parser::deepen() {
  constexpr int deepest = 256;
  if (++depth > deepest)
    refuseAt(peek().text, "nested deeper than the limit of {0}", deepest);
}

template <typename Parse> auto Parser::parseList(Parse parseOne) {
  std::vector<decltype(parseOne())> list;
  do
    list.push_back(parseOne());
  while (accept(","));
  return list;
}

std::vector<Expression> Parser::parseExpressions() {
  return parseList([&] { return parseBinary(); });
}

std::vector<Expression> Parser::parseBracketed() {
  expect("[");
  std::vector<Expression> list = parseExpressions();
  expect("]");
  return list;
}

Expression Parser::parseName() {
  if (peek().kind != Token::Name)
    expected("a name");
  return {Expression::Name, take()};
}

Expression Parser::parseIndexedName() {
  Expression name = parseName();
  if (peek().text == "[")
    name.indices = parseBracketed();
  return name;
}

Expression Parser::parseArgument() {
  if (peek().kind == Token::String)
    return {Expression::String, take().drop_front().drop_back()};
  if (peek().kind != Token::Name || peek(1).text != "=")
    return parseBinary();
  Expression keyword{Expression::Keyword, take()};
  take();
  keyword.operands.push_back(
      peek().text == "["
          ? Expression{Expression::List, peek().text, {}, parseBracketed()}
          : parseBinary());
  return keyword;
}

Expression Parser::parsePrimary() {
  if (peek().kind == Token::Number)
    return {Expression::Number, take()};
  if (accept("(")) {
    Expression inner = parseBinary();
    expect(")");
    return inner;
  }
  if (peek().kind != Token::Name)
    expected("a value");
  Expression name = parseIndexedName();
  if (accept("(")) {
    name.kind = Expression::Call;
    if (peek().text != ")")
      name.operands = parseList([&] { return parseArgument(); });
    expect(")");
  }
  return name;
}

Expression Parser::parseUnary() {
  SaveAndRestore restore(depth);
  deepen();
  Expression operation{Expression::Operator};
  if (peek().text != "-") {
    operation.operands.push_back(parsePrimary());
    if (peek().text != "^" && peek().text != "@")
      return std::move(operation.operands[0]);
  }
  operation.text = take();
  operation.operands.push_back(parseUnary());
  return operation;
}

Expression Parser::parseBinary(int level) {
  static constexpr StringRef operators[][3] = {
      {"==", "<", ">"}, {"+", "-"}, {"*", "/", "%"}};
  if (level == std::ssize(operators))
    return parseUnary();
  SaveAndRestore restore(depth);
  Expression left = parseBinary(level + 1);
  while (peek().kind == Token::Symbol &&
         is_contained(operators[level], peek().text)) {
    deepen();
    Expression operation{Expression::Operator, take()};
    operation.operands.push_back(std::move(left));
    operation.operands.push_back(parseBinary(level + 1));
    left = std::move(operation);
  }
  return left;
}

/// No word is reserved: `cell[t] = ...` is an equation.
SourceStatement::Kind Parser::takeKeyword() {
  auto kind = StringSwitch<SourceStatement::Kind>(peek().text)
                  .Case("size", SourceStatement::Size)
                  .Case("axis", SourceStatement::Axis)
                  .Case("input", SourceStatement::Input)
                  .Case("lengths", SourceStatement::Lengths)
                  .Case("param", SourceStatement::Param)
                  .Case("cell", SourceStatement::Cell)
                  .Case("for", SourceStatement::For)
                  .Case("init", SourceStatement::Init)
                  .Case("output", SourceStatement::Output)
                  .Case("return", SourceStatement::Return)
                  .Case("beams", SourceStatement::Beams)
                  .Case("stop", SourceStatement::Stop)
                  .Case("fst", SourceStatement::Fst)
                  .Default(SourceStatement::Equation);
  if (kind == SourceStatement::Equation ||
      is_contained({"[", "=", ","}, peek(1).text))
    return SourceStatement::Equation;
  take();
  return kind;
}

Declaration Parser::parseDeclaration(SourceStatement::Kind kind) {
  auto isOneOf = [&](auto... kinds) { return ((kind == kinds) || ...); };
  Declaration declaration{isOneOf(SourceStatement::Input, SourceStatement::Init,
                                  SourceStatement::Equation)
                              ? parseIndexedName()
                              : parseName()};
  if (declaration.name.text.contains('.') && kind != SourceStatement::Param)
    refuseAt(declaration.name.text,
             "only parameters and an FST's members have a dot in their name");
  if (kind == SourceStatement::Fst) {
    expect(":");
    if (peek().kind != Token::String && peek().kind != Token::Name)
      expected("a file's name in double quotes");
    declaration.value = parseArgument();
  } else if (kind == SourceStatement::Axis) {
    expect(":");
    declaration.value = parseName();
  } else if (isOneOf(SourceStatement::Input, SourceStatement::Param,
                     SourceStatement::Cell)) {
    expect(":");
    if (kind != SourceStatement::Input || !accept("int"))
      declaration.shape = parseBracketed();
  }
  if (isOneOf(SourceStatement::Size, SourceStatement::Init,
              SourceStatement::Output) ||
      (kind == SourceStatement::Param && peek().text == "=")) {
    expect("=");
    declaration.value = parseBinary();
  }
  return declaration;
}

void Parser::parseCell(SourceStatement &cell) {
  cell.declared.push_back({parseName()});
  expect("(");
  if (peek().text != ")")
    append_range(cell.declared, parseList([&] {
                   return parseDeclaration(SourceStatement::Cell);
                 }));
  expect(")");
  if (accept("as"))
    cell.declared[0].value = parseName();
  skipLineEnds();
  expect("{");
  cell.body = parseStatements();
  if (cell.body.empty() || cell.body.back().kind != SourceStatement::Return)
    expected("'return' as the cell's last statement");
  for (const SourceStatement &statement : ArrayRef(cell.body).drop_back())
    if (statement.kind != SourceStatement::Param &&
        statement.kind != SourceStatement::Equation)
      refuseAt(statement.start,
               "a cell holds parameters and assignments, then one 'return'");
  expect("}");
}

void Parser::parseLoop(SourceStatement &loop) {
  loop.declared.push_back({parseName()});
  expect("in");
  loop.values.push_back(parseBinary());
  expect("..");
  loop.values.push_back(parseBinary());
  if (peek().text != "{")
    expect(":");
  if (!accept("{")) {
    loop.body.push_back(parseStatement());
    return;
  }
  loop.body = parseStatements();
  expect("}");
}

SourceStatement Parser::parseStatement() {
  SaveAndRestore restore(depth);
  deepen();
  StringRef start = peek().text;
  SourceStatement statement{takeKeyword(), start};
  if (statement.kind == SourceStatement::Stop)
    expect("when");
  if (statement.kind == SourceStatement::Cell)
    parseCell(statement);
  else if (statement.kind == SourceStatement::For)
    parseLoop(statement);
  else if (statement.kind == SourceStatement::Return)
    statement.values = parseExpressions();
  else if (statement.kind == SourceStatement::Beams ||
           statement.kind == SourceStatement::Stop)
    statement.values = {parseBinary()};
  else
    statement.declared =
        parseList([&] { return parseDeclaration(statement.kind); });
  if (statement.kind == SourceStatement::Equation) {
    expect("=");
    statement.values = parseExpressions();
  }
  return statement;
}

std::vector<SourceStatement> Parser::parseStatements() {
  auto atEnd = [&] {
    return peek().kind == Token::FileEnd || peek().text == "}";
  };
  std::vector<SourceStatement> statements;
  for (skipLineEnds(); !atEnd(); skipLineEnds()) {
    statements.push_back(parseStatement());
    if (peek().kind != Token::LineEnd && !atEnd())
      expected("the end of the line");
  }
  return statements;
}

std::vector<SourceStatement> Parser::parseFile() {
  skipLineEnds();
  if (peek().text == "rnn" && peek(1).kind == Token::Number) {
    take();
    StringRef given = take();
    if (given != std::to_string(version))
      refuseAt(given, "this rnnc reads version {0} of the language, not {1}",
               version, given);
  }
  std::vector<SourceStatement> statements = parseStatements();
  if (peek().kind != Token::FileEnd)
    expected("a statement");
  return statements;
}

std::vector<SourceStatement> rnnc::language::parse(StringRef source) {
  return Parser(source).parseFile();
}
