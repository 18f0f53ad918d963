import { serve } from '@hono/node-server';
import { fetchHandler } from 'dragoman-mcp';
import { Hono } from 'hono';
import { port, server } from './server.js';

const mcp = fetchHandler(server, { legacySse: true });
const app = new Hono();
app.get('/', (c) => c.text('home'));
app.all('*', (c) => mcp(c.req.raw));

serve({ fetch: app.fetch, port, hostname: '127.0.0.1' }, (info) => console.log(`http://127.0.0.1:${info.port}/mcp`));
