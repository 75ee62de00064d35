// The search of the report's values.

// Tags are words that name what a value is, and not its instruction. They match only when typed whole.
const TAGGED = {
  mode: (mode) => `${mode} ${shortMode(mode)}`,
  schedClass: String,
  usage: (usage) => usage.replace(/\d+\*|\+/g, ""),
  path: String,
  label: (label) => label.split("(")[1] ?? "",
  verdict: String,
  state: String,
  cause: (cause) => (cause ? `${cause.name} ${cause.line}` : ""),
};
let tags; // for each word, and each field, the values that have it

function indexTags() {
  const index = new Map();
  for (const [field, words] of Object.entries(TAGGED)) {
    for (const value of field === "cause" ? causes : ((data.rows[field] ?? data.records[field])?.values ?? [])) {
      for (const word of wordsOf(words(value))) {
        if (!index.has(word)) index.set(word, new Map());
        index.get(word).set(field, (index.get(word).get(field) ?? new Set()).add(value));
      }
    }
  }
  return index;
}

function searched(shown, search) {
  const typed = wordsOf(search);
  if (!typed.length) return shown;
  tags ??= indexTags();
  const typedTags = typed.filter((word) => tags.has(word)).map((word) => [word, [...tags.get(word)]]);
  const ranks = new Map();
  const rank = (row) => {
    const { subject, record } = row;
    subject.searchable ??= searchable({ ...subject, opcodes: subject.name }, "", subject.cpu);
    const isItsTag = ([word, fields]) =>
      fields.some(([field, values]) => values.has(row[field] ?? record[field])) && !subject.searchable.names.includes(word);
    const own = typedTags.filter(isItsTag).map(([word]) => word);
    if (own.length) return rankOf(subject.searchable, typed.filter((word) => !own.includes(word)));
    if (!ranks.has(subject)) ranks.set(subject, rankOf(subject.searchable, typed));
    return ranks.get(subject);
  };
  return byRank(shown, rank);
}
