import { fetchHandler } from 'dragoman-mcp';
import { port, server } from './server.js';

const fetch = fetchHandler(server, { legacySse: true, fallback: () => new Response('home') });
// By default Bun drops a connection after 10 quiet seconds, and a stream's keep-alive comes every 15.
const { url } = Bun.serve({ port, hostname: '127.0.0.1', idleTimeout: 60, fetch });
console.log(`${url}mcp`);
