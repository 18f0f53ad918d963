import type { Awaitable } from '../../protocol/awaitable.js';
import { DefinitionError, messageOf } from '../../protocol/errors.js';
import type { JsonObject } from '../../protocol/json.js';
import type { Schema } from '../../protocol/schema.js';
import { Converter } from './convert.js';
import { publish } from './publish.js';
import { type Validation, type Validator, validatorFor } from './validator.js';

/** Runs `read` on an author's schema, and turns whatever goes wrong into a message that names its owner. */
export function readSchema<T>(what: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    throw new DefinitionError('INVALID_SCHEMA', `${what} cannot be used: ${messageOf(cause)}.`, { cause });
  }
}

const NO_ARGUMENTS: Validator = {
  json: { type: 'object', properties: {} },
  handWritten: true,
  validate: (value) => ({ value }),
};

/** The named values that a tool, a prompt or a form takes. */
export class Arguments {
  readonly published: JsonObject;
  readonly handWritten: boolean;
  readonly #validator: Validator;
  #converter: Converter | undefined;

  constructor(schema: Schema | undefined) {
    this.#validator = schema === undefined ? NO_ARGUMENTS : validatorFor(schema, 'input');
    const { json, handWritten } = this.#validator;
    const saysNothing = handWritten && !['type', 'anyOf', 'oneOf', 'allOf', '$ref'].some((keyword) => keyword in json);
    this.published = publish(saysNothing ? { ...this.#validator, json: { type: 'object', ...json } } : this.#validator);
    this.handWritten = handWritten;
    if (this.published.type !== 'object') {
      throw new Error('arguments have names, so it must describe an object, as z.object({ … }) does');
    }
  }

  parse(sent: unknown, depth: number): Awaitable<Validation> {
    this.#converter ??= new Converter(this.#validator.json);
    return this.#validator.validate(this.#converter.convert(sent, depth));
  }
}
