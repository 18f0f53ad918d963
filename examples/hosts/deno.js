import { fetchHandler } from 'dragoman-mcp';
import { port, server } from './server.js';

const handler = fetchHandler(server, { legacySse: true, fallback: () => new Response('home') });
const onListen = (address) => console.log(`http://127.0.0.1:${address.port}/mcp`);
Deno.serve({ port, hostname: '127.0.0.1', onListen }, handler);
