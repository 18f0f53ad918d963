/** Some clients drop every tool when one schema has a shape that they do not expect. This gives the expected one. */
import { canonicalJson, isObject, type JsonObject, omit } from '../../protocol/json.js';
import type { Validator } from './validator.js';
import { mapChildren, propertiesOf, requiredOf, resolveRef, schemasIn, walk } from './walk.js';

/** Inlining can grow a schema exponentially. Past this many copies, references stay. */
const MOST_INLINED = 2000;

/** The schema to list. Its root has `type: 'object'` exactly when all that it accepts are objects. */
export function publish({ json, handWritten }: Validator): JsonObject {
  if (handWritten) return withItems(withObjectRoot(json, json));
  const inlined = inlineRefs(json);
  return withItems(withObjectRoot(inlined, inlined, ['anyOf', 'oneOf', 'allOf', '$ref']));
}

function withItems(schema: JsonObject): JsonObject {
  const copy = mapChildren(schema, withItems);
  if (![copy.type].flat().includes('array')) return copy;
  // A client that knows no `prefixItems` would read `items: false` as "always empty".
  if (copy.items === false && Array.isArray(copy.prefixItems)) {
    return { maxItems: copy.prefixItems.length, ...copy, items: {} };
  }
  return copy.items === undefined && copy.unevaluatedItems === undefined ? { ...copy, items: {} } : copy;
}

function inlineRefs(root: JsonObject): JsonObject {
  const kept = new Set<string>();
  let copies = 0;
  function inline(schema: JsonObject): JsonObject {
    const { $ref, ...rest } = schema;
    if (typeof $ref !== 'string') return mapChildren(schema, inline);
    const target = resolveRef(root, $ref);
    if (!isObject(target) || kept.has($ref) || isRecursive(root, $ref) || ++copies > MOST_INLINED) {
      kept.add($ref);
      return mapChildren(schema, inline);
    }
    return { ...inline(omit(target, ['id', '$id'])), ...mapChildren(rest, inline) };
  }
  const inlined = inline(omit(root, ['$defs']));
  return [...kept].some((ref) => ref !== '#') ? { ...inlined, ...mapChildren({ $defs: root.$defs }, inline) } : inlined;
}

function isRecursive(root: JsonObject, ref: string): boolean {
  const reached = new Set<string>();
  function reach(from: string): void {
    const target = resolveRef(root, from);
    if (!isObject(target)) return;
    walk(omit(target, ['$defs']), ({ $ref }) => {
      if (typeof $ref === 'string' && !reached.has($ref) && reached.add($ref)) reach($ref);
    });
  }
  reach(ref);
  return reached.has(ref);
}

/** `replaced` are the keywords that give way to the merged properties. */
function withObjectRoot(schema: JsonObject, root: JsonObject, replaced?: string[]): JsonObject {
  if (schema.type === 'object' && isObject(schema.properties)) return schema;
  const merged = asObject(schema, root, new Set());
  if (!merged) return schema;
  const required = merged.required.length > 0 && replaced ? { required: merged.required } : {};
  const properties = replaced ? merged.properties : propertiesOf(schema);
  return { ...omit(schema, replaced ?? []), type: 'object', properties, ...required };
}

interface ObjectShape {
  properties: Record<string, JsonObject>;
  required: string[];
}

/** One object shape that accepts all that `schema` does, if that accepts only objects. */
function asObject(schema: JsonObject, root: JsonObject, visiting: Set<JsonObject>): ObjectShape | undefined {
  if (visiting.has(schema) || (schema.type ?? 'object') !== 'object') return undefined;
  const shapeOf = (part: JsonObject): ObjectShape | undefined => asObject(part, root, new Set(visiting).add(schema));
  const target = typeof schema.$ref === 'string' ? resolveRef(root, schema.$ref) : undefined;
  const parts = [...schemasIn(schema.allOf), ...schemasIn([target])].flatMap((part) => shapeOf(part) ?? []);
  const choices = schemasIn(schema.anyOf ?? schema.oneOf).map(shapeOf);
  if (choices.length > 0 && choices.every((choice) => choice !== undefined)) parts.push(mergeChoices(choices));
  if (schema.type || schema.properties) parts.push({ properties: propertiesOf(schema), required: requiredOf(schema) });
  if (parts.length === 0) return undefined;
  return {
    properties: Object.fromEntries(parts.flatMap((part) => Object.entries(part.properties))),
    required: [...new Set(parts.flatMap((part) => part.required))],
  };
}

function mergeChoices(choices: ObjectShape[]): ObjectShape {
  const names = [...new Set(choices.flatMap((choice) => Object.keys(choice.properties)))];
  function mergeProperty(name: string): [string, JsonObject] {
    const all = choices.flatMap((choice) => choice.properties[name] ?? []);
    const distinct = [...new Map(all.map((variant) => [canonicalJson(variant), variant as JsonObject])).values()];
    return [name, distinct.length > 1 ? { anyOf: distinct } : (distinct[0] ?? {})];
  }
  return {
    properties: Object.fromEntries(names.map(mergeProperty)),
    required: names.filter((name) => choices.every((choice) => choice.required.includes(name))),
  };
}
