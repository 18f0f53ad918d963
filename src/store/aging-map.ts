interface Node<Value> {
  key: string;
  value: Value;
  older: Node<Value> | undefined;
  newer: Node<Value> | undefined;
}

/** A map that knows its oldest entry. A plain Map does too, but after many deletions it has to search for it. */
export class AgingMap<Value> {
  readonly #nodes = new Map<string, Node<Value>>();
  #oldest: Node<Value> | undefined;
  #newest: Node<Value> | undefined;

  get size(): number {
    return this.#nodes.size;
  }

  get oldest(): { readonly key: string; readonly value: Value } | undefined {
    return this.#oldest;
  }

  get(key: string): Value | undefined {
    return this.#nodes.get(key)?.value;
  }

  /** Adds or replaces an entry, and makes it the newest. */
  set(key: string, value: Value): void {
    let node = this.#nodes.get(key);
    if (node) {
      node.value = value;
      if (node === this.#newest) return;
      this.#unlink(node);
    } else {
      node = { key, value, older: undefined, newer: undefined };
      this.#nodes.set(key, node);
    }
    node.older = this.#newest;
    if (this.#newest) this.#newest.newer = node;
    else this.#oldest = node;
    this.#newest = node;
  }

  delete(key: string): Value | undefined {
    const node = this.#nodes.get(key);
    if (!node) return undefined;
    this.#nodes.delete(key);
    this.#unlink(node);
    return node.value;
  }

  /** Drops the oldest entries until at most `size` are left. */
  trim(size: number): void {
    while (this.#oldest && this.size > size) this.delete(this.#oldest.key);
  }

  #unlink(node: Node<Value>): void {
    if (node.older) node.older.newer = node.newer;
    else this.#oldest = node.newer;
    if (node.newer) node.newer.older = node.older;
    else this.#newest = node.older;
    node.older = node.newer = undefined;
  }
}
