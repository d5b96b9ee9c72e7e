#include "Syntax.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/UnicodeCharRanges.h"

using namespace llvm;
using namespace rnnc::language;

static void checkEncoding(StringRef source) {
  const UTF8 *next = source.bytes_begin();
  if (!isLegalUTF8String(&next, source.bytes_end()))
    refuseAt(source.drop_front(next - source.bytes_begin()),
             "the file is not UTF-8 text");
}

static UTF32 firstCharacter(StringRef text) {
  const UTF8 *next = text.bytes_begin();
  UTF32 character = 0;
  convertUTF8Sequence(&next, text.bytes_end(), &character, strictConversion);
  return character;
}

static bool isLetter(UTF32 character) {
  // Spaces, quotes and operators that come along when a formula is pasted.
  static constexpr sys::UnicodeCharRange others[] = {
      {0x80, 0xB4},     {0xB6, 0xBF},     {0xD7, 0xD7},     {0xF7, 0xF7},
      {0x2000, 0x206F}, {0x2190, 0x2BFF}, {0x3000, 0x3003}, {0xFEFF, 0xFF20}};
  if (character < 0x80)
    return isAlpha(static_cast<char>(character)) || character == '_';
  return !sys::UnicodeCharSet(others).contains(character);
}

static size_t nameLength(StringRef text) {
  StringRef rest = text;
  auto startsMember = [&] {
    return rest.size() > 1 && rest[0] == '.' && isAlpha(rest[1]);
  };
  while (!rest.empty() &&
         (isDigit(rest[0]) || isLetter(firstCharacter(rest)) || startsMember()))
    rest = rest.drop_front(getNumBytesForUTF8(rest[0]));
  return text.size() - rest.ltrim('\'').size();
}

static size_t numberLength(StringRef text) {
  StringRef rest = text.drop_while(isDigit);
  if (!rest.starts_with("..") && rest.consume_front("."))
    rest = rest.drop_while(isDigit);
  StringRef exponent = rest;
  if (exponent.consume_front_insensitive("e")) {
    if (!exponent.consume_front("-"))
      exponent.consume_front("+");
    if (!exponent.empty() && isDigit(exponent[0]))
      rest = exponent.drop_while(isDigit);
  }
  return text.size() - rest.size();
}

static Token firstToken(StringRef text) {
  if (text[0] == '\n')
    return {Token::LineEnd, text.take_front()};
  if (text[0] == '"') {
    size_t end = text.find_first_of("\"\n", 1);
    if (end == StringRef::npos || text[end] != '"')
      refuseAt(text, "this quotation does not end on its line");
    return {Token::String, text.take_front(end + 1)};
  }
  if (text.starts_with("..") || text.starts_with("=="))
    return {Token::Symbol, text.take_front(2)};
  if (isDigit(text[0]) ||
      (text.size() > 1 && text[0] == '.' && isDigit(text[1])))
    return {Token::Number, text.take_front(numberLength(text))};
  if (StringRef("()[]{},:=+-*/%^@<>").contains(text[0]))
    return {Token::Symbol, text.take_front()};
  UTF32 character = firstCharacter(text);
  if (isLetter(character))
    return {Token::Name, text.take_front(nameLength(text))};
  if (character < 0x80 && isPrint(text[0]))
    refuseAt(text, "unexpected character '{0}'", text[0]);
  refuseAt(text, "unexpected character U+{0:X-4}", character);
}

std::vector<Token> rnnc::language::tokenize(StringRef source) {
  constexpr size_t mostBytes = 1 << 20;
  if (source.size() > mostBytes)
    refuseAt(source, "the file is larger than the limit of 1 MiB");
  checkEncoding(source);
  std::vector<Token> tokens;
  int openBrackets = 0;
  while (!(source = source.ltrim(" \t")).empty()) {
    if (source.consume_front("\r")) {
      if (!source.empty() && source[0] != '\n')
        refuseAt(source, "a line ends in CR alone; use LF or CRLF");
    } else if (source[0] == '#') {
      source = source.drop_until([](char c) { return c == '\n' || c == '\r'; });
    } else {
      Token token = firstToken(source);
      source = source.drop_front(token.text.size());
      openBrackets += (token.text == "(" || token.text == "[") -
                      (token.text == ")" || token.text == "]");
      if (token.kind != Token::LineEnd || openBrackets <= 0)
        tokens.push_back(token);
    }
  }
  tokens.push_back({Token::FileEnd, source});
  return tokens;
}
