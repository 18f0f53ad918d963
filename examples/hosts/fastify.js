import { nodeHandler } from 'dragoman-mcp/node';
import Fastify from 'fastify';
import { port, server } from './server.js';

const app = Fastify();
const mcp = nodeHandler(server, { legacySse: true });
// This hook comes before Fastify reads the body. Calling done() gives Fastify the paths that are not ours.
app.addHook('onRequest', (request, reply, done) => mcp(request.raw, reply.raw, done));
app.addHook('preClose', () => mcp.close());
app.get('/', () => 'home');

console.log(`${await app.listen({ port, host: '127.0.0.1' })}/mcp`);
