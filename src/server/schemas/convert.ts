/** Models often quote what should be a number, a boolean or a list. Where no string is allowed, that has one meaning. */
import { nestsDeeperThan } from '../../protocol/frames.js';
import { isObject, type JsonObject } from '../../protocol/json.js';
import { propertiesOf, resolveRef, schemasIn } from './walk.js';

function typeOf(value: unknown): string {
  if (value === null) return 'null';
  return Array.isArray(value) ? 'array' : typeof value;
}

function declaredTypes(schema: JsonObject): string[] {
  if (schema.type) return [schema.type].flat().map((type) => (type === 'integer' ? 'number' : String(type)));
  if (Array.isArray(schema.enum)) return schema.enum.map(typeOf);
  return 'const' in schema ? [typeOf(schema.const)] : [];
}

/** What the schemas for one place in the arguments allow there. Places below are worked out when first reached. */
export class Converter {
  readonly #root: JsonObject;
  /** Places with the same schemas share a converter, so a recursive schema closes its loop. */
  readonly #made: Map<string, Converter>;
  /** Every schema that may apply here, with references and combinations spread out. */
  readonly #schemas = new Set<JsonObject>();
  readonly #types = new Set<string>();
  readonly #children = new Map<string | number, Converter>();
  readonly #tupleLength: number;
  #otherProperties: Converter | undefined;

  constructor(root: JsonObject, schemas: unknown[] = [root], made = new Map<string, Converter>()) {
    this.#root = root;
    this.#made = made;
    for (const schema of schemas) if (schema !== false && !this.#spread(schema)) this.#types.add('string');
    this.#tupleLength = Math.max(0, ...[...this.#schemas].map(({ prefixItems }) => schemasIn(prefixItems).length));
  }

  /** Returns `value` itself when there is nothing to convert. `depth` is how deep quoted JSON may still nest. */
  convert(value: unknown, depth: number): unknown {
    if (this.#schemas.size === 0) return value;
    if (typeof value === 'string') return this.#types.has('string') ? value : this.#unquote(value, depth);
    if (typeof value !== 'object' || value === null) return value;
    if (Array.isArray(value)) return value.map((item, index) => this.#item(index).convert(item, depth - 1));
    let copy = value as JsonObject;
    for (const name in value) {
      const member = (value as JsonObject)[name];
      const converted = this.#property(name).convert(member, depth - 1);
      if (converted === member) continue;
      if (copy === value) copy = { ...value };
      copy[name] = converted;
    }
    return copy;
  }

  #unquote(text: string, depth: number): unknown {
    if (nestsDeeperThan(depth, text)) return text;
    let value: unknown;
    try {
      // Clients written in Python spell True and False their own way.
      value = JSON.parse(/^(true|false)$/i.test(text) ? text.toLowerCase() : text);
    } catch {
      return text;
    }
    const losesDigits = typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER;
    return this.#types.has(typeOf(value)) && !losesDigits ? this.convert(value, depth) : text;
  }

  /** Returns whether `schema` says which types it allows. */
  #spread(schema: unknown): boolean {
    if (!isObject(schema)) return false;
    const types = declaredTypes(schema);
    if (this.#schemas.has(schema)) return types.length > 0;
    this.#schemas.add(schema);
    for (const type of types) this.#types.add(type);
    const target = typeof schema.$ref === 'string' ? [resolveRef(this.#root, schema.$ref)] : [];
    const parts = [...target, ...schemasIn(schema.allOf)].map((part) => this.#spread(part));
    const choices = [schema.anyOf ?? [], schema.oneOf ?? []].flat().map((choice) => this.#spread(choice));
    return types.length > 0 || parts.includes(true) || (choices.length > 0 && !choices.includes(false));
  }

  #property(name: string): Converter {
    const known = this.#children.get(name);
    if (known) return known;
    const declares = (schema: JsonObject): boolean => Object.hasOwn(propertiesOf(schema), name);
    const other = (schema: JsonObject): unknown => (schema.patternProperties ? true : schema.additionalProperties);
    if ([...this.#schemas].some(declares)) {
      return this.#remember(name, (schema) => (declares(schema) ? propertiesOf(schema)[name] : other(schema)));
    }
    // Undeclared names share one converter, or a client could grow the table without end.
    this.#otherProperties ??= this.#below(other);
    return this.#otherProperties;
  }

  #item(index: number): Converter {
    const place = Math.min(index, this.#tupleLength);
    return (
      this.#children.get(place) ??
      this.#remember(place, ({ prefixItems, items }) => schemasIn(prefixItems)[place] ?? items)
    );
  }

  #remember(key: string | number, pick: (schema: JsonObject) => unknown): Converter {
    const child = this.#below(pick);
    this.#children.set(key, child);
    return child;
  }

  #below(pick: (schema: JsonObject) => unknown): Converter {
    const picked = [...this.#schemas].map(pick).filter((schema) => schema !== undefined);
    const key = JSON.stringify(picked);
    const converter = this.#made.get(key) ?? new Converter(this.#root, picked, this.#made);
    this.#made.set(key, converter);
    return converter;
  }
}
