export { type AcpHost, type Attachment, type AttachOptions, acpHost } from './host.js';
