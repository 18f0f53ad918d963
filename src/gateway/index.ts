export type { UpstreamHealth } from './health.js';
export type { UpstreamOptions } from './options.js';
export { type Upstream, upstream } from './upstream.js';
