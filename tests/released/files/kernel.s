	.file	"kernel.c"
	.text
	.globl	sum
	.type	sum, @function
sum:
	leaq	-1(%rsi), %rdx
	testq	%rsi, %rsi
	je	.L4
	movl	$0, %eax
.L3:
	movq	%rdx, %rcx
	imulq	(%rdi,%rdx,8), %rcx
	addq	%rcx, %rax
	subq	$1, %rdx
	cmpq	$-1, %rdx
	jne	.L3
	ret
.L4:
	movq	%rsi, %rax
	ret
	.size	sum, .-sum
	.globl	twice
	.type	twice, @function
twice:
	pushq	%r12
	pushq	%rbp
	pushq	%rbx
	movq	%rdi, %r12
	movq	%rsi, %rbp
	call	sum
	movq	%rax, %rbx
	movq	%rbp, %rsi
	shrq	$63, %rsi
	addq	%rbp, %rsi
	sarq	%rsi
	movq	%r12, %rdi
	call	sum
	movq	%rax, %rcx
	movq	%rbx, %rax
	cqto
	idivq	%rcx
	popq	%rbx
	popq	%rbp
	popq	%r12
	ret
	.size	twice, .-twice
	.section	.note.GNU-stack,"",@progbits
