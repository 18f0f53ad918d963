/** Which of a target's settings must stay out of messages and logs, should a server or an error repeat them. */
import type { CommandTarget, Target } from '../../client/target.js';

/** Anything shorter turns up in ordinary words and numbers. */
const SHORTEST_SECRET = 6;
const SECRET_NAME = /token|secret|passw|credential|auth(?!or(?!i))|cookie|(?:key|(?<![a-z])pat|pass)(?![a-z])/i;

export function namesSecret(name: string): boolean {
  return SECRET_NAME.test(name);
}

/** `known` are values that are secret wherever they were put. */
export function secretsOf(target: Target, known: Iterable<string> = []): string[] {
  const named = 'url' in target ? inRequest(new URL(target.url), target.headers) : inProcess(target.args, target.env);
  const values = [...known, ...named.flatMap(([name, value]) => (value && namesSecret(name) ? [value] : []))];
  // A server that rejects "Bearer abc" may repeat only "abc".
  return values
    .map((value) => value.trim().replace(/^(?:Bearer|Basic|token) +/i, ''))
    .filter((value) => value.length >= SHORTEST_SECRET);
}

type Named = [name: string, value: string | undefined];

function inRequest(url: URL, headers: Record<string, string> = {}): Named[] {
  return [['password', url.password], ...url.searchParams, ...Object.entries(headers)];
}

function inProcess(args: readonly string[] = [], env: CommandTarget['env'] = {}): Named[] {
  const inArgs = args.flatMap((arg, index): Named[] => {
    const [, password] = /:\/\/[^\s/:@]*:([^\s/@]+)@/.exec(arg) ?? [];
    if (password) return [['password', password]];
    const [, name, value] = /^([\w-]+)[=:](.+)$/s.exec(arg) ?? [];
    if (name && value) return [[name, value]];
    const flag = args[index - 1];
    return flag?.startsWith('-') && !arg.startsWith('-') ? [[flag, arg]] : [];
  });
  return [...inArgs, ...Object.entries(env)];
}
