export type { Authenticator } from '../transports/http/options.js';
export { type BearerOptions, bearer } from './bearer.js';
export { type JwtOptions, jwt } from './jwt.js';
