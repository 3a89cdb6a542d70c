"""Telling people of alarms: the message, the receivers that take it, and delivery with retries."""
