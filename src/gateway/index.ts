export type { UpstreamHealth } from './lanes.js';
export type { UpstreamOptions } from './options.js';
export { type Upstream, upstream } from './upstream.js';
