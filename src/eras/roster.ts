export interface Seat<Member> {
  readonly member: Member;
  index: number;
}

/**
 * Those who are present, for members that come and go with every request. A Set would do, but it makes a new table
 * after every few deletions and chains it to the last, which carries finished requests into the old generation.
 */
export class Roster<Member> {
  readonly #seats: Seat<Member>[] = [];

  /** A copy, so members may leave while it is gone through. */
  get members(): Member[] {
    return this.#seats.map(({ member }) => member);
  }

  some(test: (member: Member) => boolean): boolean {
    return this.#seats.some(({ member }) => test(member));
  }

  add(member: Member): Seat<Member> {
    const seat = { member, index: this.#seats.length };
    this.#seats.push(seat);
    return seat;
  }

  /** A seat is given up only once. */
  remove(seat: Seat<Member>): void {
    const last = this.#seats.pop() as Seat<Member>;
    if (last === seat) return;
    last.index = seat.index;
    this.#seats[seat.index] = last;
  }
}
