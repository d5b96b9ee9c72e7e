// Translates each line of standard input: English in lower case, with spaces
// between its tokens. run.py writes the library and the vocabularies, and
// builds this program.

#include "translator.h"

#include <stdio.h>
#include <string.h>

enum { WORDS = 4096, BEAMS = 4, UNKNOWN = 1, END = 3 };
enum { MAX_SOURCE = 64, MAX_TARGET = 20, WORD_BYTES = 128, LINE_BYTES = 4096 };

typedef struct {
  char words[WORDS][WORD_BYTES];
} Vocabulary;

// The file has one word a line. Returns whether it was whole.
static int readVocabulary(const char *path, Vocabulary *vocabulary) {
  FILE *file = fopen(path, "r");
  if (!file) {
    perror(path);
    return 0;
  }
  int count = 0;
  while (count < WORDS && fscanf(file, "%127s", vocabulary->words[count]) == 1)
    ++count;
  fclose(file);
  if (count < WORDS)
    fprintf(stderr, "%s: has %d words, and needs %d\n", path, count, WORDS);
  return count == WORDS;
}

static int32_t findWord(const Vocabulary *vocabulary, const char *word) {
  for (int32_t number = 0; number < WORDS; ++number)
    if (strcmp(vocabulary->words[number], word) == 0)
      return number;
  return UNKNOWN;
}

// Returns the number of words, or -1 if there are too many.
static int32_t encode(const Vocabulary *vocabulary, char *line,
                      int32_t source[MAX_SOURCE]) {
  const char *spaces = " \t\r\n";
  int32_t length = 0;
  for (char *word = strtok(line, spaces); word; word = strtok(NULL, spaces)) {
    if (length == MAX_SOURCE)
      return -1;
    source[length++] = findWord(vocabulary, word);
  }
  return length;
}

static rnnc_status printTranslation(translator_context *context,
                                    const Vocabulary *vocabulary,
                                    const int32_t *source, int32_t length) {
  float scores[BEAMS];
  int32_t words[MAX_TARGET][BEAMS];
  rnnc_status status = translator_run(context, length, MAX_TARGET, /*size_N=*/1,
                                      source, &length, scores, &words[0][0]);
  if (status != RNNC_OK)
    return status;
  // The best hypothesis comes first.
  for (int step = 0; step < MAX_TARGET && words[step][0] != END; ++step)
    printf("%s%s", step ? " " : "", vocabulary->words[words[step][0]]);
  return RNNC_OK;
}

int main(int argc, char **argv) {
  static Vocabulary english, japanese;
  if (argc != 3) {
    fprintf(stderr, "usage: translate ENGLISH.txt JAPANESE.txt < SENTENCES\n");
    return 2;
  }
  if (!readVocabulary(argv[1], &english) || !readVocabulary(argv[2], &japanese))
    return 1;
  translator_context *context = NULL;
  rnnc_status status = translator_create(&context, /*threads=*/1, MAX_SOURCE,
                                         MAX_TARGET, /*max_size_N=*/1);
  char line[LINE_BYTES];
  while (status == RNNC_OK && fgets(line, sizeof line, stdin)) {
    int isWhole = strchr(line, '\n') || feof(stdin);
    int32_t source[MAX_SOURCE];
    int32_t length = isWhole ? encode(&english, line, source) : -1;
    if (length < 0) {
      fprintf(stderr, "a line may have %d words and %d bytes at most\n",
              MAX_SOURCE, LINE_BYTES - 2);
      translator_destroy(context);
      return 1;
    }
    if (length > 0)
      status = printTranslation(context, &japanese, source, length);
    putchar('\n');
  }
  if (status != RNNC_OK)
    fprintf(stderr, "%s\n", translator_message(context, status));
  translator_destroy(context);
  return status == RNNC_OK ? 0 : 1;
}
