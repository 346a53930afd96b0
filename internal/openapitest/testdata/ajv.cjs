// Usage: node ajv.cjs DOCUMENT [POINTER JSON]...
// Compiles every schema of an OpenAPI document in Ajv's strict mode. Then prints, for each
// pair of arguments, whether the schema at that pointer accepts that value.
const fs = require("node:fs");
const Ajv = require("ajv");
const addFormats = require("ajv-formats");
const YAML = require("yaml");

const [path, ...samples] = process.argv.slice(2);
const document = YAML.parse(fs.readFileSync(path, "utf8"));

const ajv = new Ajv({ strict: true });
addFormats(ajv);
ajv.addFormat("uint64", true); // in OpenAPI's registry of formats, but not in ajv-formats
ajv.addVocabulary(Object.keys(document)); // the document itself is no schema
ajv.addSchema(document, "document");

const compile = (pointer) => ajv.compile({ $ref: `document#${pointer}` });

function* schemaPointers(node, pointer) {
  for (const [key, child] of Object.entries(node)) {
    const inner = `${pointer}/${encodeURIComponent(key.replaceAll("~", "~0").replaceAll("/", "~1"))}`;
    if (key === "schema" || pointer === "/components/schemas") {
      yield inner;
    } else if (child !== null && typeof child === "object") {
      yield* schemaPointers(child, inner);
    }
  }
}

const pointers = [...schemaPointers(document, "")];
if (pointers.length === 0) {
  throw new Error("the document has no schemas");
}
pointers.forEach(compile);

for (let i = 0; i < samples.length; i += 2) {
  console.log(compile(samples[i])(JSON.parse(samples[i + 1])));
}
