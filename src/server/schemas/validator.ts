import type { Validator as PlainValidator, SchemaDraft } from '@cfworker/json-schema';
import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec';
import { type Awaitable, andThen } from '../../protocol/awaitable.js';
import { isObject, type JsonObject } from '../../protocol/json.js';
import type { Schema } from '../../protocol/schema.js';
import { resolveRef, walk } from './walk.js';

export type Validation = { value: unknown; problems?: undefined } | { problems: string };

/** A schema from any library, or from none, in one shape. */
export interface Validator {
  json: JsonObject;
  /** The author wrote `json` by hand. */
  handWritten: boolean;
  validate(value: unknown): Awaitable<Validation>;
}

const MOST_PROBLEMS = 50;
const LONGEST_PROBLEM = 500;

const DIALECTS: [marker: string, draft: SchemaDraft][] = [
  ['draft/2020-12', '2020-12'],
  ['draft/2019-09', '2019-09'],
  ['draft-07', '7'],
  ['draft-06', '7'],
  ['draft-04', '4'],
];

/** A refinement has no JSON Schema, which is no reason to refuse the schema: it is still checked on each call. */
const LIBRARY_OPTIONS: Record<string, JsonObject> = {
  valibot: { overrideAction: ({ errors, jsonSchema }: JsonObject) => (errors ? jsonSchema : undefined) },
  arktype: { fallback: { predicate: ({ base }: JsonObject) => base } },
};

/** Throws, with the cause as a phrase, when the schema cannot be used. */
export function validatorFor(schema: Schema, side: 'input' | 'output'): Validator {
  const standard = (schema as Partial<StandardSchemaV1> | null)?.['~standard'];
  if (standard) return fromLibrary(standard, side);
  if (!isObject(schema)) throw new Error('it is neither a Standard Schema nor a JSON Schema');
  if (Object.values(schema).some((field) => (field as Partial<StandardSchemaV1> | null)?.['~standard'])) {
    throw new Error('it is a plain object of schemas; wrap it, as in z.object({ … })');
  }
  return fromJson(structuredClone(schema));
}

function fromLibrary(standard: StandardSchemaV1.Props, side: 'input' | 'output'): Validator {
  const { jsonSchema, vendor } = standard as Partial<StandardJSONSchemaV1.Props> & StandardSchemaV1.Props;
  if (!jsonSchema) {
    const fix =
      vendor === 'valibot'
        ? 'wrap it in toStandardJsonSchema() from @valibot/to-json-schema'
        : 'use a library with Standard JSON Schema (zod 4.2 or newer, but not zod/mini), or plain JSON Schema';
    throw new Error(`this ${vendor} schema cannot give its JSON Schema; ${fix}`);
  }
  return {
    json: jsonSchema[side]({ target: 'draft-2020-12', libraryOptions: LIBRARY_OPTIONS[vendor] }),
    handWritten: false,
    validate: (value) => andThen(standard.validate(value), readOutcome),
  };
}

function readOutcome(outcome: StandardSchemaV1.Result<unknown>): Validation {
  if (!outcome.issues) return outcome;
  const pathOf = ({ path = [] }: StandardSchemaV1.Issue): string[] =>
    Array.from(path, (part) => String(typeof part === 'object' ? part.key : part));
  return describe(outcome.issues, (issue) => [pathOf(issue), issue.message]);
}

function fromJson(json: JsonObject): Validator {
  const dialect = String(json.$schema ?? 'draft/2020-12');
  const draft = DIALECTS.find(([marker]) => dialect.includes(marker))?.[1];
  if (!draft) throw new Error(`its dialect ${dialect} is not supported; use JSON Schema 2020-12`);
  checkUsable(json);
  let loaded: Awaitable<PlainValidator> | undefined;
  async function load(): Promise<PlainValidator> {
    const library = await import('@cfworker/json-schema');
    loaded = new library.Validator(structuredClone(json), draft, false);
    return loaded;
  }
  function validate(value: unknown): Awaitable<Validation> {
    loaded ??= load();
    return andThen(loaded, (validator) => {
      const { valid, errors } = validator.validate(value);
      if (valid) return { value };
      // A parent only repeats that one of its children failed.
      const causes = errors.filter(({ keyword }) => !['properties', 'items', '$ref', 'false'].includes(keyword));
      const pathOf = (location: string): string[] => location.split('/').slice(1).map(decodeURIComponent);
      return describe(causes.length ? causes : errors, (cause) => [pathOf(cause.instanceLocation), cause.error]);
    });
  }
  return { json, handWritten: true, validate };
}

const TYPES = ['object', 'array', 'string', 'number', 'integer', 'boolean', 'null'];

/** Finds now what would otherwise fail on the first call. */
function checkUsable(root: JsonObject): void {
  const ids = new Set<unknown>();
  walk(root, ({ $id }) => ids.add($id));
  walk(root, ({ $ref, type, pattern, required }) => {
    if (typeof $ref === 'string' && resolveRef(root, $ref) === undefined && !ids.has($ref.split('#')[0])) {
      throw new Error(`its $ref ${$ref} points at nothing inside it, and nothing is fetched`);
    }
    const stranger = [type ?? []].flat().find((name) => !TYPES.includes(name as string));
    if (stranger !== undefined) throw new Error(`JSON has no type ${JSON.stringify(stranger)}`);
    if (required !== undefined && !Array.isArray(required)) throw new Error('"required" must be a list of names');
    if (typeof pattern === 'string') new RegExp(pattern, 'u');
  });
}

function describe<Issue>(issues: readonly Issue[], read: (issue: Issue) => [path: string[], what: string]): Validation {
  const lines = issues.slice(0, MOST_PROBLEMS).map((issue) => {
    const [path, what] = read(issue);
    return `- ${path.length ? `${path.join('.')}: ` : ''}${what}`.slice(0, LONGEST_PROBLEM);
  });
  if (issues.length > MOST_PROBLEMS) lines.push(`- and ${issues.length - MOST_PROBLEMS} more`);
  return { problems: lines.join('\n') };
}
