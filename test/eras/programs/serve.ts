import { stdio } from 'dragoman-mcp/node';
import { servers } from './showcase.js';

await servers[process.argv[2]]().serve(stdio());
